import pytest

from gpu_validate.judge.situation import Failure
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import planned


@pytest.mark.parametrize(
    ("id", "text", "gpus"),
    [
        (CheckId("versions.system"), "versions.system", []),
        (CheckId("scatter.tensor", "torch", "cpu", "float16"), "scatter.tensor[torch,cpu,float16]", []),
        (
            CheckId("scatter.pair", "torch", "xpu:0", "xpu:1"),
            "scatter.pair[torch,xpu:0,xpu:1]",
            ["xpu:0", "xpu:1"],
        ),
        (CheckId.of_test("test_it.py::test_parse[cuda:3]"), "pytest.test_it.py::test_parse[cuda:3]", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_id_is_printed_names_its_gpus_and_reads_back_from_a_report(id, text, gpus):
    assert str(id) == text
    assert Failure.of(planned(id)).gpus == gpus
    assert planned(CheckId.stored(text)) == planned(id)

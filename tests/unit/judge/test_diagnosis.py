"""Which rule gets a failure, and which cause a check that never ran."""

import pytest

from tests.support.transcripts import Story, ids, planned


@pytest.mark.parametrize(
    ("folder", "error", "causes", "warnings"),
    [
        ("/tmp", None, [], []),
        (None, None, [], ["no-temporary-folder"]),
        (None, "FileNotFoundError: No usable temporary directory found", ["no-temporary-folder"], []),
    ],
)
def test_a_target_with_no_temporary_folder(folder, error, causes, warnings):
    story = Story("cuda", ["sm_90"], suites=["devices"]).framework("torch", ["sm_90"])
    story.facts["system"] = {"os": "Linux", "arch": "x86_64", "python": "3.12.0", "temporary_folder": folder}
    if error:
        story.fails("compute.training[torch,cuda:0]", error)
    report = story.judged()
    assert (ids(report.causes), ids(report.warnings)) == (causes, warnings)


def test_a_blocked_check_gets_the_cause_of_its_own_back_end_and_device():
    story = Story("cuda", ["sm_90"] * 2).framework("torch", ["sm_90"])
    story.fails("finite.is_finite[native,cuda:0]", "other bits", kind="mismatch")
    story.fails("finite.is_finite[native,cuda:1]", "uncorrectable ECC error", kind="driver")
    story.fails("compute.matmul[torch,cpu]", "KeyError: 1")
    wanted = {
        ("native", "cuda:0"): "wrong-result",
        ("native", "cuda:1"): "ecc-uncorrectable",
        ("torch", "cpu"): "unknown",
    }
    for backend, device in wanted:
        check = planned(f"scatter.empty[{backend},{device}]", backend, device)
        story.transcript.planned[check["id"]] = check
    blocked = [check for check in story.judged().checks if check.status == "blocked"]
    assert {(check.backend, check.device): check.cause for check in blocked} == wanted

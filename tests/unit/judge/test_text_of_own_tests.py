"""Text from a user's test convicts nothing without a fact."""

import pytest

from gpu_validate_suites.contract.messages import result_of
from tests.support.transcripts import Story, ids, planned

TEST = "pytest.tests/test_it.py::test_it[cuda:3]"
ECC = "CUDA error: uncorrectable ECC error encountered"
SHM = "DataLoader worker (pid 7) is killed by signal: Bus error"
ABOUT_THE_MACHINE = [
    ECC,
    SHM,
    "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "The NVIDIA driver on your system is too old",
    "This library was compiled to use AVX instructions, but these aren't available",
]
ABOUT_THE_IMAGE = [
    "libcudnn.so.9: cannot open shared object file: No such file or directory",
    "/site/libop.so: file too short",
    "numpy.core.multiarray failed to import",
    "Descriptors cannot be created directly",
    "CUDA error: no kernel image is available for execution on the device",
]


def failing(message, detail="", shm=24 << 30):
    story = Story("cuda", ["sm_90"]).framework("torch", ["sm_90"])
    system = {"os": "Linux", "arch": "x86_64", "python": "3.12.0", "temporary_folder": "/tmp"}
    story.facts["system"] = system | {"shm": shm, "cpu_features": ["avx", "avx2", "fma"]}
    failure = {"status": "failed", "kind": "exception", "message": message, "detail": detail}
    story.transcript.results[TEST] = result_of(planned(TEST), **failure)
    return story


@pytest.mark.parametrize("text", ABOUT_THE_MACHINE + ABOUT_THE_IMAGE)
def test_an_assertion_or_a_line_of_source(text):
    source = f'Traceback (most recent call last):\n  File "t.py", line 2\n    parse({text!r})\nKeyError: 1'
    for story in (failing(f"AssertionError: assert not {text!r}"), failing("KeyError: 1", source)):
        assert ids(story.judged().causes) == ["test-failed"]


@pytest.mark.parametrize("text", ABOUT_THE_MACHINE)
def test_an_error_that_no_fact_bears_out(text):
    assert ids(failing(f"RuntimeError: {text}").judged().causes) == ["test-failed"]


def test_an_error_that_a_fact_bears_out():
    assert ids(failing(f"RuntimeError: {SHM}", shm=64 << 20).judged().causes) == ["shm-too-small"]
    story = failing(f"RuntimeError: {ECC}").fails(
        "finite.scan[native,cuda:0]", ECC, "driver", data={"code": 214}
    )
    assert ids(story.judged().causes) == ["ecc-uncorrectable"]

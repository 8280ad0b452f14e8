"""What the judge makes of a burn-in that the built-in kernels and torch have shared."""

import pytest

from gpu_validate.judge.gating import stored
from gpu_validate_suites.backends.native.tensor import Inconclusive
from tests.support.transcripts import Story, ids

NATIVE, TORCH = "stress.burn[native,cuda:0]", "stress.products[torch,cuda:0]"


@pytest.fixture
def story():
    story = Story("cuda", ["sm_90"], suites=["stress"]).framework("torch", ["sm_90"], cuda="13.0")
    gpu = {"index": 0, "pci": story.gpus[0]["pci"], "errors": {}, "clock_reasons": [0]}
    story.facts["monitor"] = story.facts["monitor_after"] = {"source": "NVML", "gpus": [gpu]}
    return story.result(NATIVE, status="passed", seconds=300)


@pytest.mark.parametrize(("share", "causes"), [(0, []), (1, []), (10, ["power-brake"])])
def test_a_power_brake_under_the_frameworks_load_alone_counts(story, share, causes):
    metrics = {"power_brake": {"value": share, "unit": "%"}}
    report = story.result(TORCH, status="passed", seconds=300, metrics=metrics).judged()
    assert ids(report.causes) == causes


@pytest.mark.parametrize(
    ("data", "side", "summary"),
    [
        ({"after": 41.0}, "machine", "cuda:0 gives wrong results under load"),
        ({}, "image", "torch gives wrong results on cuda:0"),
    ],
    ids=["right at first", "wrong from the start"],
)
def test_a_product_that_changes_under_load_is_the_gpus_fault(story, data, side, summary):
    (cause,) = story.fails(TORCH, "other bits", kind="mismatch", data=data).judged().causes
    assert (cause.id, cause.side, cause.summary) == ("wrong-result", side, summary)


def test_tensor_cores_that_all_agree_on_a_wrong_product_blame_no_gpu(story):
    report = story.fails(NATIVE, "all agree", kind=Inconclusive.kind, data={"fix": "Try another."}).judged()
    assert (report.verdict, [(each.side, each.fix) for each in report.causes]) == (
        "incomplete",
        [("launch", "Try another.")],
    )


@pytest.mark.parametrize(
    ("status", "seconds", "unshown"),
    [("passed", 300, []), ("passed", 100, ["its burn-in took 400 s, not 600"]), ("waived", 2, [])],
)
def test_a_stored_burn_in_is_as_long_as_its_two_halves(story, status, seconds, unshown):
    report = story.result(TORCH, status="passed", seconds=seconds).judged()
    next(check for check in report.checks if check.id == TORCH).status = status
    assert list(stored._other_checks(story.target, report)) == unshown


@pytest.fixture
def siblings():
    story = Story("cuda", ["sm_90"] * 2, suites=["stress"]).framework("torch", ["sm_90"], cuda="13.0")
    metrics = {"tensor_fingerprint": {"value": 7, "unit": ""}}
    return story.result(NATIVE, status="passed", metrics=metrics).result(TORCH, status="passed")


@pytest.mark.parametrize(
    ("check", "kind", "message", "cause"),
    [
        ("stress.burn[native,cuda:1]", Inconclusive.kind, "all agree", "silent-corruption"),
        ("stress.products[torch,cuda:1]", "mismatch", "away from the float32 one", "wrong-result"),
        ("stress.products[torch,cuda:1]", "exception", "CUDA error: unspecified launch failure", "gpu-fault"),
    ],
)
def test_a_sibling_that_passes_convicts_the_gpu(siblings, check, kind, message, cause):
    report = siblings.fails(check, message, kind=kind).judged()
    assert [(each.id, each.side) for each in report.causes] == [(cause, "machine")]

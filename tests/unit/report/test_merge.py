from pathlib import Path

import pytest

from gpu_validate.errors import UsageError
from gpu_validate.report.merge import merge
from gpu_validate.report.model import TargetReport
from tests.unit.report.samples import run


def target(name, verdict="passed", **fields):
    return TargetReport(name, verdict, "cpu", **fields)


def merged(*reports):
    return merge(((Path(f"{n}.json"), report) for n, report in enumerate(reports)))


@pytest.mark.parametrize(
    ("verdicts", "code"),
    [
        (["passed", "passed"], 0),
        (["passed", "incomplete"], 3),
        (["incomplete", "failed", "passed"], 1),
        ([], 3),
    ],
)
def test_the_worst_verdict_wins(verdicts, code):
    report = merged(*(run(target(f"t{n}", verdict)) for n, verdict in enumerate(verdicts)))
    assert [one.verdict for one in report.targets] == verdicts
    assert report.exit_code == code


def test_the_same_target_twice_names_both_files():
    with pytest.raises(UsageError, match=r"target a is in both 0\.json and 2\.json"):
        merged(run(target("a")), run(target("b")), run(target("a")))


@pytest.mark.parametrize(
    "short", [run(target("b"), signal=15), run(target("b"), verdict="incomplete"), run()]
)
def test_a_run_that_was_cut_short_never_passes_however_often_it_is_merged(short):
    assert merged(merged(run(target("a")), short)).exit_code == 3

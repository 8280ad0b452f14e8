"""The time to judge 10,000 failed tests under a waiver, against the same without one."""

import statistics
import time
from datetime import date

from gpu_validate.judge.verdict import Policy, judge_run
from gpu_validate.launch.transcript import Transcript
from gpu_validate.matrix.model import Target, Waiver
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import planned, result_of

FAILURES, ROUNDS = 10_000, 5
WAIVERS = {
    "no waiver": [],
    "a `check` waiver": [Waiver(check="pytest.*", reason="known")],
    "a `cause` waiver": [Waiver(cause="test-failed", reason="known")],
}


def seconds(waivers: list[Waiver]) -> float:
    target = Target(name="it", accelerator="cpu", frameworks=[], suites=[], pytest=["tests"])
    checks = [planned(CheckId.of_test(f"tests/test_it.py::test[{number}]")) for number in range(FAILURES)]
    failure = {"status": "failed", "kind": "exception", "message": "AssertionError: assert 0"}
    results = {check["id"]: result_of(check, **failure) for check in checks}
    transcript = Transcript("it", results=results, python="python3")
    started = time.perf_counter()
    report = judge_run([(target, transcript)], Policy(date.today(), waivers), {})
    assert report.exit_code == (0 if waivers else 1)
    return time.perf_counter() - started


if __name__ == "__main__":
    rounds = [[seconds(waivers) for waivers in WAIVERS.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(each) for each in zip(*rounds, strict=True)]
    for name, median in zip(WAIVERS, medians, strict=True):
        print(f"{name:<18} {median:.2f} s  {median / medians[0]:.2f} times")

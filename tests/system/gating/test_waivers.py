from datetime import datetime, timedelta, timezone

import pytest

from gpu_validate_suites.contract.messages import result_of
from tests.support import sim
from tests.support.cli import run_matrix
from tests.support.envs import Env
from tests.support.transcripts import planned
from tests.unit.judge import worlds

TODAY = datetime.now(timezone.utc).date()

MATRIX = """
version: 1
defaults: {accelerator: cpu, frameworks: []}
targets:
  old: {expect: {packages: [pip<1]}}
  worse: {expect: {packages: [pip<1, pytest<1]}}
  fine: {expect: {packages: [pip]}}
waivers: [%s]
"""


@pytest.fixture
def waived(tmp_path):
    return lambda waiver, target, *more: run_matrix(tmp_path, MATRIX % waiver, "--target", target, *more)


@pytest.mark.parametrize(
    "waiver",
    ["cause: version-mismatch", "cause: version-*", "check: 'versions.package[pip]'", "check: 'versions.*'"],
)
def test_a_waived_fault_passes_and_stays_visible(waived, waiver):
    result = waived(
        f"{{{waiver}, reason: fixed next week, until: {TODAY + timedelta(1)}}}", "old", "--strict"
    )
    assert (result.code, result.having("waived")) == (0, {"versions.package[pip]"}), result
    for text in [result.stdout, *(file.read_text() for file in result.out.iterdir())]:
        assert "fixed next week" in text


def test_waiving_one_check_leaves_another_with_the_same_cause(waived):
    result = waived("{check: 'versions.package[pip]', reason: known}", "worse")
    assert (result.code, result.having("failed")) == (1, {"versions.package[pytest]"})
    assert [cause["summary"].split()[0] for cause in result.target["causes"]] == ["pytest"]


def test_an_expired_waiver_waives_nothing(waived):
    result = waived(f"{{cause: version-mismatch, reason: known, until: {TODAY - timedelta(1)}}}", "old")
    assert (result.code, result.warnings) == (1, ["waiver-expired"])


def test_a_waiver_of_another_target_waives_nothing_and_is_not_unused(waived):
    result = waived("{cause: version-mismatch, target: worse, reason: known}", "old")
    assert (result.code, result.warnings) == (1, [])


def test_an_unused_waiver_is_a_warning_unless_another_target_needed_it(waived):
    waiver = "{cause: version-mismatch, reason: known}"
    assert waived(waiver, "fine").warnings == ["waiver-unused"]
    assert waived(waiver, "fine", "--strict").code == 1
    assert waived(waiver, "fine", "--target", "old", "--strict").code == 0


def test_no_waiver_replaces_the_computation(tmp_path):
    python = Env(tmp_path, layered=False).python
    for target in ("accelerator: cpu, frameworks: [torch]", "accelerator: mlu"):
        matrix = f"version: 1\ntargets: {{t: {{{target}}}}}\nwaivers: [{{cause: '*', reason: hope}}]"
        result = run_matrix(tmp_path, matrix, "--python", python)
        assert result.code in (1, 3), result
        assert not result.having("waived")


@pytest.mark.tier("frameworks")
def test_a_waiver_covers_the_checks_that_its_cause_blocks(tmp_path):
    (tmp_path / "tensorflow.py").touch()
    waivers = "[{cause: module-shadowed, reason: only torch matters}]"
    result = run_matrix(
        tmp_path, f"version: 1\ntargets: {{t: {{accelerator: cpu, suites: devices}}}}\nwaivers: {waivers}"
    )
    assert (result.code, result.having("waived")) == (
        0,
        {"versions.import[tensorflow]", "devices.computes[tensorflow,cpu]"},
    )


@pytest.mark.parametrize(
    ("waiver", "said"),
    [
        ("cause: flush-to-zer0", "did you mean flush-to-zero?"),
        ("check: 'version.package[pip]'", "did you mean versions.package[pip]?"),
        ("cause: version-mismatch, target: olde", "there is no such target; did you mean old?"),
    ],
)
def test_a_misspelt_waiver_is_named(tmp_path, waiver, said):
    result = run_matrix(tmp_path, MATRIX % f"{{{waiver}, reason: known}}")
    assert (result.code, said in result.stdout) == (1, True), result


@pytest.mark.tier("toolchains")
@pytest.mark.parametrize("waiver", ["cause: '*'", "cause: gpu-count", "check: 'devices.*'"])
def test_no_waiver_replaces_a_gpu(tmp_path, waiver):
    target = "accelerator: cuda, frameworks: [], suites: devices, expect: {gpus: 2}"
    matrix = f"targets: {{t: {{{target}}}}}\nwaivers: [{{{waiver}, reason: hope}}]"
    result = run_matrix(tmp_path, matrix, env=sim.Machine(gpus=1).env())
    assert (result.code, result.warnings) == (1, ["waiver-refused"]), result


@pytest.mark.parametrize(("blocked", "verdict"), [("finite.scan", "passed"), ("finite.other", "failed")])
def test_a_waived_crash_stands_only_for_the_same_check_in_other_types(blocked, verdict):
    world = worlds.World(0, ("torch",), (), (), (), ("finite",))
    transcript = world.transcript()
    crashed, unrun = (
        planned(id, "torch", "cpu") for id in ("finite.scan[torch,cpu,a]", f"{blocked}[torch,cpu,b]")
    )
    transcript.planned |= {check["id"]: check for check in (crashed, unrun)}
    transcript.results[crashed["id"]] = result_of(crashed, status="error", kind="crash", message="SIGSEGV")
    assert worlds.judged(world, transcript, [{"cause": "unknown", "reason": "known"}]).verdict == verdict

import re
from dataclasses import replace
from pathlib import Path

import pytest

from gpu_validate.report import terminal
from gpu_validate.report.model import Cause, TargetReport
from tests.unit.report import samples
from tests.unit.report.samples import run


def shown(*targets, verbosity=0, color=False, **fields):
    return terminal.render(run(*targets, **fields), out=Path("results"), verbosity=verbosity, color=color)


def test_a_failure_begins_with_the_cause_its_evidence_and_its_fix():
    output = shown(samples.blocked_target())
    assert output.splitlines()[:4] == [
        "FAILED cpu: 1 cause, 6 checks blocked",
        "  companion-mismatch (image): torchvision 0.28.0 is a CUDA build, and torch 2.13.0+cpu is not",
        "    evidence  torchvision/_C.so needs libc10_cuda.so, which this torch does not ship",
        "    fix       pip install --force-reinstall torchvision==0.28.0"
        " --index-url https://download.pytorch.org/whl/cpu",
    ]
    assert "vision_0" not in output


def test_a_pass_says_what_ran():
    output = shown(samples.node(1))
    assert output.startswith("PASSED cluster-gpu0001: 1,197 checks passed in 41.5 s\n")
    for phrase in [
        "/opt/venv/bin/python",
        "driver 580.65.06",
        f"8 x {samples.MODEL}",
        "cuda:7",
        "finite 468",
    ]:
        assert phrase in output
    assert re.search(r"host_to_device 5\d\.\d-5\d\.\d GB/s", output)
    assert output.endswith("Reports are in results\n")


@pytest.mark.parametrize("warnings", [0, 1, 2, 3, 30])
@pytest.mark.parametrize("waivers", [0, 1, 4, 30])
def test_a_pass_takes_at_most_15_lines_and_hides_no_kind_of_note(warnings, waivers):
    target, noted = samples.node(1), samples.waived_target()
    target.image = noted.image
    target.versions |= {f"companion-{n}": "1.0" for n in range(60)}
    target.warnings = [replace(noted.warnings[0], evidence=["a\nb", "c"], summary="d\ne")] * warnings
    target.waivers = noted.waivers * waivers
    output = shown(target)
    assert len(output.splitlines()) <= 15
    assert ("small-shm" in output, "flush-to-zero" in output) == (warnings > 0, waivers > 0)


def test_a_warning_comes_with_its_fix():
    assert "pass --shm-size 2g" in shown(samples.waived_target())


def test_verbose_lists_every_check_and_its_traceback():
    target = samples.slow_link(samples.node(1, gpus=2))
    plain, verbose = shown(target), shown(target, verbosity=1)
    assert all(check.id in verbose for check in target.checks)
    assert "Traceback" in verbose
    assert "Traceback" not in plain
    assert "bandwidth.host_to_device[native,cuda:1]: 12.4 GB/s is under the floor of 24" in plain


def test_many_failures_and_long_evidence_are_no_wall():
    target = samples.blocked_target()
    target.causes[0].evidence = ["\n".join(f"line {n}" for n in range(500))]
    target.checks += [samples.check(f"finite.bad_{n}", "failed", message="x" * 9000) for n in range(300)]
    output = shown(target)
    assert len(output.splitlines()) < 40
    assert all(phrase in output for phrase in ["line 0", "line 499", "481 more lines", "and 295 more"])
    assert "line 250" in shown(target, verbosity=1)


def test_quiet_prints_only_what_did_not_pass():
    assert shown(samples.waived_target(), verbosity=-1) == ""
    output = shown(samples.waived_target(), samples.blocked_target(), verbosity=-1)
    assert "companion-mismatch" in output
    assert "wheels" not in output
    assert "evidence" not in output


def test_a_fleet_is_grouped_by_cause():
    nodes = [samples.node(n, gpus=2) for n in range(30)]
    for number in (3, 4, 5, 9):
        samples.slow_link(nodes[number])
    nodes[20] = TargetReport("cluster-gpu0020", "incomplete", "cuda", node="gpu0020", group="cluster")
    output = shown(*nodes)
    assert output.count("reseat the card") == 1
    assert "FAILED 30 targets (4 failed, 1 incomplete, 25 passed)" in output
    assert "4 targets: cluster-gpu[0003-0005,0009]" in output
    assert "INCOMPLETE cluster-gpu0020: no check ran" in output
    assert "  bad nodes gpu[0003-0005,0009]\n" in output
    assert len(output.splitlines()) < 25


def test_a_small_run_ends_with_its_causes():
    output = shown(samples.blocked_target("a1"), samples.blocked_target("a2"), samples.cpu_target())
    assert output.count("FAILED a") == 2
    assert "companion-mismatch on a[1-2]" in output


def test_an_interrupted_run_does_not_end_on_a_pass():
    output = shown(samples.cpu_target(), verdict="incomplete", signal=2)
    assert "INCOMPLETE 1 target (1 passed)\n  the run was interrupted by signal 2" in output


def test_colour_changes_nothing_else():
    targets = [samples.blocked_target(), samples.waived_target()]
    coloured = shown(*targets, color=True)
    assert "\x1b[1;31mFAILED\x1b[0m" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == shown(*targets)


@pytest.mark.parametrize("verbosity", [-1, 0, 1])
@pytest.mark.parametrize("copies", [1, 8])
def test_text_from_a_target_commands_nothing(verbosity, copies):
    targets = [samples.hostile_target(f"{samples.HOSTILE}\nPASSED {n}") for n in range(copies)]
    targets[0].causes.append(Cause("::error::id", "image", "", ["first", "::error::second"]))
    output = shown(*targets, verbosity=verbosity)
    assert output.replace("\n", "").isprintable()
    assert not samples.commands(output)
    assert "\nPASSED" not in output
    assert "forged" in output

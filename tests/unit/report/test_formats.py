"""What holds for every format."""

import subprocess
import sys

import pytest

from gpu_validate.report import files, html, junit, markdown, terminal
from gpu_validate.report.model import AppliedWaiver, TargetReport
from tests.unit.report import samples
from tests.unit.report.samples import run

pytestmark = pytest.mark.parametrize("writer", [terminal, markdown, junit, html], ids=lambda w: w.__name__)


def test_the_devices_are_named(writer):
    output = writer.render(run(samples.node(1, gpus=2)))
    assert "cpu, cuda:0, cuda:1" in output
    assert "no GPU" not in output


@pytest.mark.parametrize(
    "targets",
    [
        [samples.cpu_target()],
        [TargetReport("lost", "incomplete", "cuda")],
        [samples.cpu_target(f"t{n}") for n in range(7)],
        [samples.node(1, gpus=1), samples.cpu_target()],
        [],
    ],
    ids=["cpu", "nothing ran", "fleet", "mixed", "no target"],
)
def test_a_run_with_no_gpu_says_so(writer, targets):
    assert "no GPU was exercised" in writer.render(run(*targets))


@pytest.mark.parametrize("others", [0, 8])
def test_waivers_and_warnings_stay_visible(writer, others):
    target = samples.waived_target()
    target.waivers.append(AppliedWaiver("too late", "expired", check="health.ecc", until="2020-01-01"))
    output = writer.render(run(target, *(TargetReport(f"t{n}", "passed", "cpu") for n in range(others))))
    assert "flush-to-zero waived until 2027-02-01: fixed in the next base" in output
    assert "health.ecc (expired after 2020-01-01): too late" in output
    assert "/dev/shm is 64 MiB" in output


def test_the_image_is_identified(writer):
    output = writer.render(run(samples.waived_target()))
    assert samples.IMAGE_ID in output
    assert samples.DIGEST in output


def test_the_cause_and_its_fix_are_given(writer):
    output, cause = writer.render(run(samples.blocked_target())), samples.mismatch()
    assert all(phrase in output for phrase in [cause.id, cause.summary, *cause.evidence, cause.fix])


def test_an_interruption_is_named(writer):
    assert "interrupted by signal 15" in writer.render(
        run(samples.cpu_target(), verdict="incomplete", signal=15)
    )


def test_report_json_alone_writes_the_same_again(writer, tmp_path):
    report = run(samples.slow_link(samples.node(1, gpus=2, burn=True)), samples.waived_target())
    files.write(report, tmp_path)
    assert writer.render(files.read(tmp_path / "report.json")) == writer.render(report)


def test_a_writer_loads_nothing_heavy(writer):
    program = f"import sys, {writer.__name__}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert writer.__name__ in loaded.stdout.split()
    assert not {"pydantic", "rich", "yaml", "docker"} & set(loaded.stdout.split())

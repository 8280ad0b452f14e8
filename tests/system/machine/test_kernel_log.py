"""The kernel's log in a run. tests/unit/judge/test_kernel_messages.py has each line."""

import pytest

from tests.support.sim import Gpu
from tests.system.machine.running import (
    BURN,
    SECOND,
    assert_cause,
    assert_passes,
    during_the_burn,
    run_with,
    xid,
)

pytestmark = pytest.mark.tier("toolchains", "namespaces")

SXID = "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"
AMDGPU = f"amdgpu {SECOND}: amdgpu: "
LINES = [
    ("cuda", xid(79), "gpu-lost"),
    ("cuda", xid(48), "ecc-uncorrectable"),
    ("cuda", xid(149, "NETIR Fatal XC0 i0 Link -1"), "xid-logged"),
    ("cuda", SXID, "xid-logged"),
    ("rocm", AMDGPU + "5 uncorrectable hardware errors detected in umc block", "ecc-uncorrectable"),
    ("rocm", AMDGPU + "GPU reset begin!", "xid-logged"),
]


def logging(host, line):
    return during_the_burn(host.log("a record"), f"echo '4,99,0,-;{line}' >> /dev/kmsg")


@pytest.mark.parametrize(("vendor", "line", "cause"), LINES)
def test_a_fault_from_before_the_run_warns(host, vendor, line, cause):
    run = run_with(host.log(line), vendor, Gpu())
    assert_passes(run, cause)
    assert "private" not in (run.out / "report.json").read_text()


@pytest.mark.parametrize(("vendor", "line", "cause"), LINES[2:])
def test_a_fault_during_the_burn_fails(host, vendor, line, cause):
    assert_cause(run_with(host, vendor, Gpu(), *BURN, env=logging(host, line)), cause, "during the run")


def test_the_same_xid_before_and_during_the_burn(host):
    run = run_with(host.log(xid(94)), "cuda", Gpu(), *BURN, env=logging(host, xid(94, "again")))
    assert_cause(run, "ecc-uncorrectable", "during the run", "again")
    assert run.having("failed") == {"health.kernel_log[cuda:1,after]"}


def test_what_a_program_can_cause_only_warns_during_the_burn(host):
    assert_passes(run_with(host, "cuda", Gpu(), *BURN, env=logging(host, xid(109))), "xid-logged")


def test_an_earlier_failure_to_remap_fails_a_data_centre_gpu(host):
    assert_cause(run_with(host.log(xid(64)), "cuda", Gpu()), "row-remap-failed", "before the run")


def test_an_earlier_failure_to_remap_warns_on_a_desktop(host):
    assert_passes(run_with(host.log(xid(64)), "cuda", Gpu(brand=5)), "row-remap-failed")


def test_a_later_line_hides_no_graver_one(host):
    host.log(*(AMDGPU + f"{count} uncorrectable hardware errors detected in umc block" for count in (5, 0)))
    assert_passes(run_with(host, "rocm", Gpu()), "ecc-uncorrectable")


def test_a_hung_job_hides_no_reset_for_a_fault(host):
    lines = "\n".join(f"4,9{source},0,-;{AMDGPU}GPU reset begin!. Source:  {source}" for source in (2, 3))
    env = during_the_burn(host.log("a record"), f"echo '{lines}' >> /dev/kmsg")
    assert_cause(run_with(host, "rocm", Gpu(), *BURN, env=env), "xid-logged", "had to reset")


def test_a_request_for_a_reset_that_was_withdrawn(host):
    changed = "GPU recovery action changed from {} to {}"
    actions = ("0x0 (None)", "0x1 (GPU Reset Required)")
    host.log(xid(154, changed.format(*actions)), xid(154, changed.format(*reversed(actions))))
    assert_passes(run_with(host, "cuda", Gpu()))

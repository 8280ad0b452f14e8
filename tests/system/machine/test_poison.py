"""A kernel's exception on one GPU makes every later call of its process fail, on all GPUs."""

import pytest

from tests.support.sim import Gpu, Machine
from tests.system.machine.running import BURN, SECOND, assert_cause, validate

pytestmark = pytest.mark.tier("toolchains", "namespaces")


def around(host, vendor, gpu, *options):
    machine = Machine(vendor, [Gpu(), gpu, Gpu()])
    return validate(host.add(machine), machine, *options)


@pytest.mark.parametrize(
    ("vendor", "code", "cause"),
    [
        ("cuda", 220, "peer-link-degraded"),
        ("cuda", 226, "gpu-fault"),
        ("cuda", 700, "gpu-fault"),
        ("rocm", 719, "gpu-fault"),
    ],
)
def test_only_the_gpu_that_faulted_is_blamed(host, vendor, code, cause):
    run = around(host, vendor, Gpu(kernel_error=code), "--suite=scatter", "--suite=memory")
    assert_cause(run, cause, SECOND)
    assert run.target["devices"] == [f"{vendor}:0", f"{vendor}:2"]
    others = {f"scatter.device_to_device[native,{vendor}:0,{vendor}:2]"}
    others |= {f"memory.patterns_read_back[native,{vendor}:{index}]" for index in (0, 2)}
    assert others <= run.having("passed")


def test_a_fault_while_all_are_loaded_is_traced_by_loading_each(host, vendor):
    run = around(host, vendor, Gpu(kernel_error=719, kernel_error_after=3), *BURN)
    assert_cause(run, "gpu-fault", f"{vendor}:1 ({SECOND})")
    assert {f"stress.burn[native,{vendor}:{index}]" for index in (0, 2)} <= run.having("passed")


def test_a_fault_that_does_not_recur_still_fails(host):
    """The GPU is well in every process that starts after the first burn-in."""
    (host.folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        f"mark = {str(host.folder / 'burnt')!r}\n"
        "if os.path.exists(mark):\n"
        "    os.environ['GPU_SIM'] = os.environ['GPU_SIM'].replace('kernel_error=719', 'kernel_error=0')\n"
        "def hook(event, arguments):\n"
        "    if event == 'import' and arguments[0].endswith('native.product'):\n"
        "        open(mark, 'w').close()\n"
        "sys.addaudithook(hook)\n"
    )
    machine = Machine("cuda", [Gpu(), Gpu(kernel_error=719, kernel_error_after=3)])
    run = validate(host.add(machine), machine, *BURN, env={"PYTHONPATH": str(host.folder)})
    assert_cause(run, "gpu-fault", "none did by itself")
    assert run.having("failed") == {"stress.burn[native]"}


def test_a_fault_on_every_gpu_is_one_cause(host):
    machine = Machine("cuda", [Gpu(kernel_error=700)] * 3)
    assert_cause(
        validate(host.add(machine), machine), "gpu-fault", "each of the 3 GPUs", "reinstall the driver"
    )

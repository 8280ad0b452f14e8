"""The vendors' real compilers and runtime, none of which needs a GPU."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpu_validate_suites.backends.native import kernels
from tests.sim import build
from tests.support import sim, tiers

pytestmark = pytest.mark.tier("toolchains")

KERNELS = Path(kernels.__file__).parent
BUILD_PTX = [sys.executable, tiers.ROOT / "scripts/build-ptx", "--check"]
SYSTEM_RUNTIME = "/usr/lib/x86_64-linux-gnu/libamdhip64.so"


def run(*command, **env):
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **env})


def test_the_shipped_ptx_is_fresh():
    done = run(*BUILD_PTX)
    assert done.returncode == 0, done.stderr


def test_stale_ptx_is_noticed(tmp_path):
    shutil.copy(KERNELS / "kernels.ptx", tmp_path)
    (tmp_path / "kernels.cu").write_bytes(kernels.source().replace(b"IN_FLIGHT = 4", b"IN_FLIGHT = 2"))
    done = run(*BUILD_PTX, tmp_path)
    assert (done.returncode, done.stderr) == (1, "kernels.ptx is stale: run `make ptx`\n")


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("module", [kernels.COMMON, kernels.TENSOR])
def test_ptxas_makes_code_with_wide_loads_and_no_spills(tmp_path, module, arch):
    names = build.kernel_names([module])
    done = run(
        build.CUDA_13 / "bin/ptxas", "-v", f"-arch={arch}", KERNELS / f"{module}.ptx", "-o", tmp_path / "code"
    )
    assert done.returncode == 0, done.stderr
    assert re.findall(r"(\d+) bytes stack frame", done.stderr) == ["0"] * len(names)

    listing = run(build.CUDA_13 / "bin/nvdisasm", tmp_path / "code").stdout
    bodies = dict(re.findall(r"^\.text\.(\w+):\n(.*?)(?=^\.text\.|\Z)", listing, re.MULTILINE | re.DOTALL))
    for name in names:
        if name.startswith(("scan_", "verify_")):
            assert len(re.findall(r"LDG\.E\.128", bodies[name])) >= 4, name
        assert ("HMMA" in bodies[name]) == name.startswith("tensor_"), name
        if name.startswith("scan_"):  # the compiler has not turned either method into the other
            assert bool(re.search(r"\b[FD]SETP", bodies[name])) == ("fpu" in name), name


COMPILE = """
import sys
from gpu_validate_suites.backends.native.hiprtc import Compiler
open(sys.argv[4], "wb").write(Compiler(sys.argv[1]).compile(*sys.argv[2:4]))
"""


@pytest.mark.parametrize(
    ("runtime", "arch"),
    [
        *((build.HIP_RUNTIME, arch) for arch in ("gfx90a", "gfx942", "gfx1100", "gfx1201")),
        (SYSTEM_RUNTIME, "gfx90a"),  # an older release, whose compiler is inside the runtime
    ],
    ids=lambda value: (
        value if str(value).startswith("gfx") else "system" if value == SYSTEM_RUNTIME else "6.3"
    ),
)
@pytest.mark.parametrize("module", [kernels.COMMON, kernels.TENSOR])
def test_hiprtc_compiles_every_kernel(tmp_path, runtime, module, arch):
    done = run(sys.executable, "-c", COMPILE, runtime, module, arch, tmp_path / "code")
    assert done.returncode == 0, done.stderr
    code = (tmp_path / "code").read_bytes()
    assert code.startswith(b"\x7fELF")
    assert f"amdgcn-amd-amdhsa--{arch}".encode() in code
    assert set(re.findall(rb"\0(\w+)\.kd(?=\0)", code)) == {
        name.encode() for name in build.kernel_names([module])
    }


LOAD = """
import json
from gpu_validate_suites.backends import native
from gpu_validate_suites.checks.devices import computes
from gpu_validate_suites.contract.outcomes import Failed
facts = {}
try:
    computes(native.load("rocm", facts.update).devices[0])
except Failed as failure:
    facts["failure"] = str(failure)
print(json.dumps(facts))
"""


def test_the_simulated_runtime_takes_the_real_compilers_code(tmp_path):
    machine = sim.Machine("rocm")
    shutil.copy(build.driver("rocm"), tmp_path)
    (tmp_path / "libhiprtc.so.6").symlink_to(build.HIP_RUNTIME.with_name("libhiprtc.so"))
    path = f"{tmp_path}:{build.HIP_RUNTIME.parent}"
    done = run(sys.executable, "-c", LOAD, GPU_SIM=machine.description(), LD_LIBRARY_PATH=path)
    assert {"failure", "compiler_error"}.isdisjoint(json.loads(done.stdout)), done.stdout


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has an AMD GPU")
def test_the_real_hip_runtime_with_no_device_gives_a_clean_diagnosis():
    done = run(sys.executable, "-c", LOAD, ROCM_PATH=str(build.HIP_RUNTIME.parents[1]))
    facts = json.loads(done.stdout)
    assert facts["library"] == str(build.HIP_RUNTIME.resolve())
    assert facts["init_error"] == {"call": "hipInit", "code": 100, "name": "hipErrorNoDevice"}
    assert facts["failure"] == "hipInit returned hipErrorNoDevice (100)"

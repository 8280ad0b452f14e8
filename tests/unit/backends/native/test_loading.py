"""Finding and starting a driver, and the facts that are published on the way."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import gpu_validate_suites
from gpu_validate_suites.backends import native
from gpu_validate_suites.backends.native.hiprtc import CompileError
from gpu_validate_suites.checks.devices import computes
from gpu_validate_suites.contract.outcomes import DriverError
from tests.sim import build
from tests.support import sim

pytestmark = pytest.mark.tier("toolchains")

LOAD = """
import json, sys
from gpu_validate_suites.backends import native
from gpu_validate_suites.checks.devices import computes
from gpu_validate_suites.contract.outcomes import Failed
facts = {"from": native.__file__}
try:
    for device in native.load(sys.argv[1], facts.update).devices:
        computes(device)
except Failed as failure:
    facts["failure"] = str(failure)
print(json.dumps(facts))
"""


def loaded(accelerator, env, before=""):
    """The facts of a fresh process, which finds its libraries as a worker does."""
    env = {**os.environ, **{key: str(value) for key, value in env.items()}}
    return json.loads(subprocess.check_output([sys.executable, "-c", before + LOAD, accelerator], env=env))


def test_facts_of_an_nvidia_gpu(boot):
    facts = {}
    boot("cuda", sim.Gpu(arch="sm_120", compute_mode=3, pci="0001:3b:00.0"), api_version="12.8", facts=facts)
    assert (facts["vendor"], facts["api_version"]) == ("nvidia", "12.8")
    assert facts["devices"] == [
        {
            "name": "cuda:0",
            "model": "Simulated H100",
            "arch": "sm_120",
            "memory": 16 << 20,
            "pci": "0001:3b:00.0",
            "uuid": f"GPU-f00c0de0-1111-2222-3333-{sim.UUID_ENDING}",
            "multiprocessors": 2,
            "integrated": False,
            "watchdog": False,
            "ecc": True,
            "compute_mode": "exclusive-process",
            "memory_clock": 2_619_000,
            "memory_bus": 5120,
        }
    ]


def test_facts_of_an_amd_gpu(boot):
    facts = {}
    boot("rocm", sim.Gpu(arch="gfx1151", integrated=True), api_version="7.14", facts=facts)
    (device,) = facts["devices"]
    assert (facts["vendor"], facts["api_version"]) == ("amd", "7.14")
    assert (device["name"], device["arch"], device["integrated"]) == ("rocm:0", "gfx1151", True)
    assert device["uuid"] == "GPU-f00c0de011112222"


def test_a_mig_instance_has_its_own_uuid_and_its_parents_address(boot):
    (device,) = boot("cuda", sim.Gpu(mig_instances=0), sim.Gpu(mig_instances=2)).devices
    assert device.context.facts["uuid"] == f"MIG-001c0de0-1111-2222-3333-{sim.UUID_ENDING}"
    assert device.context.facts["pci"] == "0000:2b:00.0"


@pytest.mark.parametrize(
    ("accelerator", "masks", "buses"),
    [
        ("cuda", {"CUDA_VISIBLE_DEVICES": "2,0,9,1"}, ["3b", "1b"]),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "GPU-f01c0de0"}, ["2b"]),
        ("rocm", {"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, ["3b"]),
    ],
)
def test_devices_are_numbered_as_a_mask_leaves_them(accelerator, masks, buses):
    devices = loaded(accelerator, sim.Machine(accelerator, 3).env() | masks)["devices"]
    wanted = [(f"{accelerator}:{index}", f"0000:{bus}:00.0") for index, bus in enumerate(buses)]
    assert [(device["name"], device["pci"]) for device in devices] == wanted


def test_a_failed_init_is_published_after_the_version(boot):
    facts = {}
    with pytest.raises(DriverError, match=r"cuInit returned CUDA_ERROR_SYSTEM_NOT_READY \(802\)"):
        boot("cuda", init_error=802, facts=facts)
    assert list(facts) == ["vendor", "library", "api_version", "init_error"]
    assert facts["init_error"] == {"call": "cuInit", "code": 802, "name": "CUDA_ERROR_SYSTEM_NOT_READY"}


def test_a_library_with_two_symbols_gives_its_code_and_its_real_path(tmp_path):
    source = "int cuInit(unsigned f) { return 803; } int cuDriverGetVersion(int* v) { *v = 12020; return 0; }"
    real = tmp_path / "compat dir/libcuda.so.535.1"
    real.parent.mkdir()
    subprocess.run(["gcc", "-shared", "-xc", "-", "-o", real], input=source, text=True, check=True)
    (tmp_path / "libcuda.so.1").symlink_to(real)
    facts = loaded("cuda", {"LD_LIBRARY_PATH": tmp_path})
    assert (facts["library"], facts["api_version"], facts["init_error"]["code"]) == (str(real), "12.2", 803)


def test_an_empty_library_is_reported_in_the_loaders_words(tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    facts = loaded("cuda", {"LD_LIBRARY_PATH": tmp_path})
    assert facts["load_error"] == facts["failure"] == f"{tmp_path}/libcuda.so.1: file too short"
    assert "library" not in facts


def test_an_absent_library_is_reported(boot, accelerator):
    facts = {}
    with pytest.raises(Exception, match="cannot open shared object file"):
        boot(accelerator, has_driver=False, facts=facts)
    assert list(facts) == ["vendor", "load_error"]


def test_other_accelerators_are_refused():
    with pytest.raises(ValueError, match="not mps"):
        native.load("mps", print)


def _install_hip(folder, suffix):
    folder.mkdir(parents=True)
    shutil.copy(build.hiprtc(), folder / f"libhiprtc.so{suffix}")
    return shutil.copy(build.driver("rocm"), folder / f"libamdhip64.so{suffix}")


@pytest.mark.parametrize(
    ("variable", "folder", "suffix"),
    [
        ("LD_LIBRARY_PATH", "", ".8"),
        ("ROCM_PATH", "lib", ".5"),
        ("PYTHONPATH", "torch/lib", ""),
        ("PYTHONPATH", "_rocm_sdk_core/lib", ".7"),
    ],
)
def test_hip_is_found_wherever_rocm_is_installed(tmp_path, variable, folder, suffix):
    runtime = _install_hip(tmp_path / "[rocm]" / folder, suffix)
    facts = loaded("rocm", {variable: tmp_path / "[rocm]", "GPU_SIM": sim.Machine("rocm").description()})
    assert (facts["library"], facts.get("failure")) == (str(runtime), None)


def test_the_hip_runtime_that_a_framework_has_mapped_wins(tmp_path):
    mapped = _install_hip(tmp_path / "elsewhere", ".7")
    facts = loaded("rocm", sim.Machine("rocm").env(), before=f"import ctypes; ctypes.CDLL({str(mapped)!r})")
    assert facts["library"] == str(mapped)


@pytest.mark.parametrize(
    ("compiler", "words"), [("missing", "hiprtcCreateProgram"), ("failing", "invalid target ID")]
)
def test_a_compiler_that_does_not_work_is_published(boot, compiler, words):
    facts = {}
    (device,) = boot("rocm", compiler=compiler, facts=facts).devices
    for _ in range(2):
        with pytest.raises(CompileError, match=words):
            computes(device)
    assert words in facts["compiler_error"]


def test_the_kernels_are_read_from_a_zip(tmp_path, accelerator):
    package = Path(gpu_validate_suites.__file__).parent
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as bundle:
        for path in package.rglob("*"):
            bundle.write(path, path.relative_to(package.parent))
    facts = loaded(accelerator, sim.Machine(accelerator).env() | {"PYTHONPATH": tmp_path / "bundle.zip"})
    assert "bundle.zip" in facts["from"]
    assert "failure" not in facts

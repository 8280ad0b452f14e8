"""Back ends inside the test process. Each simulated machine has its own copy of the libraries."""

import ctypes
import importlib
import os
import shutil
from functools import cache
from unittest import mock

import pynvml
import pytest

from gpu_validate_suites.backends import native
from gpu_validate_suites.backends.native import libraries
from gpu_validate_suites.checks.kit import registry
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.probes.gpu import amdgpu, nvml
from tests.support import sim


@pytest.fixture
def plug_in(tmp_path_factory, monkeypatch):
    """Make a `sim.Machine` the one that the product finds."""

    def plug_in(machine):
        folder = tmp_path_factory.mktemp("machine")
        driver = str(folder / "driver.so")  # by its usual name, a later test would take it for the real one
        for library in machine.libraries():
            shutil.copy(library, driver if library.name.startswith(("libcuda", "libamdhip")) else folder)
        monkeypatch.setenv("GPU_SIM", machine.description())
        monkeypatch.setenv("GPU_SIM_LIBCUDA", driver)
        monkeypatch.setattr(libraries, "cuda_candidates", lambda: [driver])
        monkeypatch.setattr(libraries, "hip_candidates", lambda: [driver])

        monkeypatch.setattr(pynvml, "CDLL", lambda name: ctypes.CDLL(str(folder / name)))
        monkeypatch.setattr(pynvml, "nvmlLib", None)
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
        nvml._available.cache_clear()
        if machine.accelerator == "rocm":
            monkeypatch.setattr(amdgpu.sample, "__defaults__", (str(machine.write_sysfs(folder / "sys")),))

    yield plug_in
    nvml._available.cache_clear()


@pytest.fixture
def boot(plug_in):
    """Load the back end on a simulated machine. Afterwards it must give back all that it took."""
    booted = []

    def boot(accelerator, *gpus, facts=None, **settings):
        machine = sim.Machine(accelerator, list(gpus) or 1, **settings)
        plug_in(machine)
        booted.append((machine, native.load(accelerator, ({} if facts is None else facts).update)))
        return booted[-1][1]

    yield boot
    for machine, backend in booted:
        backend.close()
        if not any(gpu.kernel_error for gpu in machine.gpus):  # after that, a driver takes nothing back
            assert backend.devices[0].context.driver.library.sim_live_objects() == 0


@pytest.fixture
def real_backend():
    backend = native.load(
        "rocm" if os.path.exists("/dev/kfd") and not os.path.exists("/dev/nvidiactl") else "cuda", print
    )
    yield backend
    backend.close()


@pytest.fixture(
    params=[
        *(pytest.param(each, marks=pytest.mark.tier("toolchains")) for each in sim.ACCELERATORS),
        pytest.param("real", marks=pytest.mark.tier("gpu")),
    ]
)
def gpu(request):
    """A healthy GPU: simulated, of each vendor, and the real one if there is one."""
    if request.param == "real":
        return request.getfixturevalue("real_backend").devices[0]
    return request.getfixturevalue("boot")(request.param).devices[0]


@cache
def _backend(name):
    with mock.patch.dict(os.environ):  # loading hides the GPUs, which later tests must not inherit
        module = importlib.import_module(f"gpu_validate_suites.backends.{name}")
        return module.load("cpu", lambda facts: None)


@pytest.fixture
def backend():
    """The real back end of that name, in this process."""
    return _backend


@pytest.fixture
def run_check():
    """Run a check on the CPU, as a worker would: once for each of its cases, or with the given arguments."""

    def run(name, framework, **arguments):
        (check,) = (each for each in registry.checks_of(name.partition(".")[0]) if each.name == name)
        loaded = _backend(framework)
        subjects = {"backend": [loaded], "pair": [loaded.host] * 2}.get(check.per, [loaded.host])
        cases = registry.cases([check._replace(per="backend")], framework, [])
        if "meter" in check.function.__annotations__:
            arguments["meter"] = arguments.get("meter") or Meter(0, {}, None, lambda share: None)
        for case in cases:
            if all(case.arguments.get(key, value) == value for key, value in arguments.items()):
                check.function(*subjects, **{**case.arguments, **arguments})

    return run

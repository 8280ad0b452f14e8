"""Real CUDA torch on drivers that fail."""

import pytest

from tests.support import sim
from tests.system.wheels.environments import assert_cause, assert_passes, build_library

pytestmark = pytest.mark.tier("cuda-wheels")

TWO_SYMBOLS = """
int cuInit(unsigned flags) {{ return {code}; }}
int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}
"""


def stand_in(folder, code, version=13000):
    build_library(folder / "libcuda.so.1", TWO_SYMBOLS.format(code=code, version=version))
    return {"LD_LIBRARY_PATH": str(folder)}


def test_no_driver(torch_env):
    assert_cause(torch_env.validate(hardware=True), "no-gpu")


@pytest.mark.parametrize(
    ("folder", "code", "version", "cause"),
    [
        ("stubs", 34, 13000, "stub-driver-library"),
        ("lib", 802, 13000, "fabric-manager-down"),
        ("compat", 803, 13000, "compat-library-stale"),
        ("compat", 804, 13000, "compat-unsupported-gpu"),
        ("lib", 999, 13000, "uvm-missing"),
        ("lib", 0, 12020, "driver-too-old"),
    ],
)
def test_two_symbol_driver(torch_env, tmp_path, folder, code, version, cause):
    assert_cause(torch_env.validate(hardware=True, env=stand_in(tmp_path / folder, code, version)), cause)


def test_empty_driver(torch_env, tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    run = torch_env.validate(hardware=True, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert_cause(run, "empty-driver-library")


def test_a_failing_driver_is_left_out_with_the_hardware(torch_env, tmp_path):
    assert_passes(torch_env.validate(env=stand_in(tmp_path / "lib", 802)))


def test_a_stub_that_would_hide_the_driver_is_not(torch_env, tmp_path):
    assert_cause(torch_env.validate(env=stand_in(tmp_path / "stubs", 34)), "stub-driver-library")


@pytest.mark.tier("toolchains")
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"init_error": 802}, "fabric-manager-down"),
        ({"init_error": 803, "nvml_init_error": 18}, "driver-library-mismatch"),
        ({"api_version": "12.4", "driver": "550.54.14"}, "driver-too-old"),
    ],
)
def test_simulated_driver(torch_env, settings, cause):
    assert_cause(torch_env.validate(hardware=True, env=sim.Machine("cuda", **settings).env()), cause)

"""JAX's CPU build: its checks pass, fail on planted bugs, and leave a mere dependency alone."""

import subprocess
import textwrap

import pytest

from tests.support import more_frameworks, sim
from tests.support.cli import run
from tests.support.envs import Env
from tests.support.tiers import ROOT

pytestmark = pytest.mark.tier("frameworks", "wheels")

ON_CPU = ("--accelerator=cpu", "--framework=jax")
GPU_IMAGE = ("--accelerator=cuda", "--no-hardware", "--suite=versions")


@pytest.fixture
def env(tmp_path):
    env = Env(tmp_path)
    more_frameworks.add_to(env, "jax", "jaxlib", "scipy")
    return env


def test_it_passes_under_a_jobs_strict_settings_and_writes_no_cache(tmp_path, env):
    settings = {
        "JAX_DEBUG_NANS": "1",
        "JAX_TRANSFER_GUARD": "disallow",
        "JAX_NUMPY_RANK_PROMOTION": "raise",
        "JAX_NUMPY_DTYPE_PROMOTION": "strict",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    count = "jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: log(event))"
    log = tmp_path / "events"
    env.after_import(
        "jax", f"def log(line):\n with open({str(log)!r}, 'a') as f: print(line, file=f)\n{count}"
    )
    suites = [f"--suite={each}" for each in ("scatter", "finite", "compute", "collectives", "compile")]
    result = run(tmp_path, "--python", env.python, *ON_CPU, *suites, "--strict", env=settings)
    assert result.code == 0, result
    assert not [id for id in result.having("skipped") if "[jax" in id]
    assert result.checks["collectives.all_gather[jax]"]["metrics"]["ranks"]["value"] == 2
    assert result.checks["compute.attention[jax,cpu,float64]"]["backend"] == "jax"
    assert not list(tmp_path.glob("cache/*"))
    assert 0 < log.read_text().count("backend_compile") <= 60


BUGS = """
import jax.numpy as jnp
from jax import lax

def spoil(owner, name, change):
    original = getattr(owner, name)
    setattr(owner, name, lambda *a, **k: change(original(*a, **k), *a))

spoil(jnp, "matmul", lambda result, *_: result * 2)
spoil(lax, "conv_general_dilated", lambda result, *_: jnp.zeros_like(result))
spoil(jax.nn, "softmax", lambda result, *_: jnp.ones_like(result) / result.shape[-1])
spoil(jnp, "tanh", lambda result, *_: result * 1.01 - lax.stop_gradient(result) * 0.01)
spoil(jnp, "transpose", lambda result, matrix: matrix.reshape(result.shape))
spoil(jnp, "split", lambda parts, *_: parts[::-1])
spoil(jnp, "isnan", lambda result, x: result & ~jnp.signbit(x))
spoil(jnp, "isinf", lambda result, x: result & (x > 0))
spoil(lax, "psum", lambda result, *_: result.at[77].add(1))
spoil(lax, "all_gather", lambda result, *_: result[::-1])
put = jax.device_put
jax.device_put = lambda value, device, may_alias=None: put(value, device)
jnp.copy = lambda value: value
"""


def test_planted_bugs_fail_their_checks_and_no_others(tmp_path, env):
    env.after_import("jax", BUGS)
    result = run(tmp_path, "--python", env.python, *ON_CPU, "--level=standard")
    assert (result.code, result.causes) == (1, ["wrong-result"]), result
    broken = {
        "scatter": "tensor flat_list nested_lists non_contiguous split_and_gather",
        "finite": "contains_nan contains_inf every_pattern",
        "compute": "matmul convolution attention training",
        "collectives": "all_reduce all_gather broadcast",
    }
    wanted = {f"{suite}.{name}" for suite, names in broken.items() for name in names.split()}
    assert {id.partition("[")[0] for id in result.having("failed")} == wanted
    assert not wanted & {id.partition("[")[0] for id in result.having("passed")}
    assert "index 77" in result.checks["collectives.all_reduce[jax]"]["message"]


def test_arrays_move_between_devices_and_one_that_stays_is_noticed(env):
    """Two more host devices stand in for GPUs."""
    script = """
        import jax, pytest
        jax.config.update("jax_num_cpu_devices", 3)
        from gpu_validate_suites.backends.jax.backend import JaxBackend
        from gpu_validate_suites.backends.verify import Misplaced
        from gpu_validate_suites.checks import devices, scatter

        jax.config.update("jax_enable_x64", True)
        gpus = [({"name": f"cuda:{i}", "arch": None}, jax.devices()[i + 1]) for i in (0, 1)]
        backend = JaxBackend(gpus, {})
        first, second = backend.accelerators
        devices.computes(second)
        scatter.nested_lists(first)
        scatter.device_to_device(first, second)
        scatter.split_and_gather(backend, "uneven")
        second.receive = lambda array: array
        with pytest.raises(Misplaced, match="is on cpu, not on cuda:1"):
            scatter.flat_list(second)
    """
    command = [env.python, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env={"PYTHONPATH": str(ROOT / "suites")}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


ON_TWO_MORE_HOST_DEVICES = """
import jax, pytest
from gpu_validate_suites.backends.arrays import FLOAT16
from gpu_validate_suites.backends.jax.backend import JaxBackend
from gpu_validate_suites.backends.verify import Misplaced
from gpu_validate_suites.checks import compile, compute, finite

jax.config.update("jax_enable_x64", True)
backend = JaxBackend([({"name": f"cuda:{i}", "arch": None}, jax.devices()[i + 1]) for i in (0, 1)], {})
first, second = backend.accelerators
for check in (compute.matmul, compute.convolution, compute.attention, finite.without_wait):
    check(second, FLOAT16)
for check in (compute.training, compute.numpy_round_trip, compile.matches_eager):
    check(second)
ranks = backend.collectives(("cuda:0", "cuda:1"))
assert [outcome.wrong for rank in ranks for outcome in rank.values()] == [None] * 6
second.place = first.place
with pytest.raises(Misplaced, match="is on cuda:0, not on cuda:1"):
    compute.matmul(second, FLOAT16)
"""


@pytest.mark.tier("toolchains")
def test_computations_stay_on_a_device_that_is_not_the_default(env):
    variables = {"PYTHONPATH": str(ROOT / "suites"), "XLA_FLAGS": "--xla_force_host_platform_device_count=3"}
    variables |= sim.Machine("cuda", gpus=2).env()  # the collectives ask the driver how much memory is free
    command = [env.python, "-c", ON_TWO_MORE_HOST_DEVICES]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_platform_that_rules_out_the_cpu_fails_a_cpu_target(tmp_path, env):
    result = run(tmp_path, "--python", env.python, *ON_CPU, "--suite=versions", env={"JAX_PLATFORMS": "cuda"})
    assert (result.code, result.causes) == (1, ["platform-excluded"]), result
    assert result.cause["fix"] == "unset JAX_PLATFORMS"


def test_a_listed_cpu_build_fails_a_gpu_target(tmp_path, env):
    result = run(tmp_path, "--python", env.python, *GPU_IMAGE, "--framework=jax")
    assert (result.code, result.causes) == (1, ["cpu-only-build"]), result
    assert result.cause["fix"].endswith("install 'jax[cuda12]==0.10.2'")


def test_an_unlisted_cpu_build_is_only_a_package_beside_another_framework(tmp_path, env):
    result = run(tmp_path, "--python", env.python, *GPU_IMAGE, "--require=jax>=0.10")
    assert "beside torch" in result.checks["versions.build[jax]"]["message"]
    assert "versions.package[jax]" in result.having("passed")
    assert "jax" not in str([result.target["causes"], result.target["warnings"]]).replace(str(tmp_path), "")


def test_jax_without_jaxlib_fails_only_if_it_is_listed(tmp_path, env):
    """TensorFlow 2.12 installs it so."""
    more_frameworks.add_to(env, "jax")
    command = ("--python", env.python, "--accelerator=cpu", "--suite=versions")
    unlisted = run(tmp_path, *command, "--strict")
    assert (unlisted.code, unlisted.checks["versions.build[jax]"]["status"]) == (0, "skipped"), unlisted
    listed = run(tmp_path, *command, "--framework=jax")
    assert (listed.code, listed.causes) == (1, ["package-missing"]), listed
    assert "jaxlib<=0.10.2" in listed.cause["fix"]

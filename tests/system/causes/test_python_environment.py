"""Each cause of the Python environment, on a really broken one. Where the fix is a command, it is applied."""

import random
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.cli import run
from tests.support.envs import Env
from tests.support.tiers import tool

pytestmark = pytest.mark.tier("frameworks", "wheels")

TORCH = ("--framework", "torch")


@pytest.fixture
def env(tmp_path):
    return Env(tmp_path)


@pytest.fixture
def validate(tmp_path, env):
    def run_in_env(*arguments, python=env.python, **options):
        defaults = [] if "--accelerator" in arguments else ["--accelerator", "cpu"]
        defaults += [] if "--suite" in arguments else ["--suite", "versions"]
        return run(tmp_path, "--python", python, *defaults, *arguments, **options)

    return run_in_env


@pytest.fixture
def apply_fix(tmp_path, env):
    return lambda result: env.shell(result.cause["fix"], cwd=tmp_path)


def assert_only(result, cause):
    assert (result.code, result.causes) == (1, [cause]), result
    assert result.cause["fix"]


def test_cpu_only_build(validate):
    result = validate(*TORCH, "--accelerator", "cuda", "--no-hardware")
    assert_only(result, "cpu-only-build")
    assert (
        "--force-reinstall torch==2.13.0 --index-url https://download.pytorch.org/whl/cu1"
        in result.cause["fix"]
    )
    assert "no GPU was exercised" in result.stdout


def test_cpu_only_tensorflow_for_rocm(validate):
    result = validate("--framework", "tensorflow", "--accelerator", "rocm", "--no-hardware")
    assert_only(result, "cpu-only-build")
    assert "tensorflow-rocm" in result.cause["fix"]


def test_package_missing_and_its_fix(validate, apply_fix):
    result = validate("--framework", "none", "--require", "toolz>=0.12")
    assert_only(result, "package-missing")
    apply_fix(result)
    assert validate("--framework", "none", "--require", "toolz>=0.12").code == 0


def test_an_empty_folder_is_no_package(validate, env):
    (env.site / "jax").mkdir()
    assert_only(validate("--framework", "none", "--require", "jax"), "package-missing")


def test_a_dependency_that_is_missing_is_named_rather_than_the_package_that_needs_it(validate, env):
    env.add_distribution("trainer", "1.0", {"trainer.py": "import toolz"}, requires=["toolz>=0.11"])
    result = validate("--framework", "none", "--require", "trainer")
    assert_only(result, "package-missing")
    assert result.cause["summary"] == "toolz, which trainer needs, is not installed"
    assert result.cause["fix"].endswith("install 'toolz>=0.11'")


def test_a_broken_package_is_not_called_missing(validate, env):
    env.add_distribution("trainer", "1.0", {"trainer.py": "raise RuntimeError('the flux is off')"})
    result = validate("--framework", "none", "--require", "trainer")
    assert_only(result, "unknown")
    assert "the flux is off" in result.cause["summary"]
    assert "pip" not in result.cause["fix"]
    assert result.having("blocked") == {"versions.package[trainer]"}


def test_version_mismatch(validate):
    result = validate(*TORCH, "--require", "torch>=99")
    assert_only(result, "version-mismatch")
    assert result.cause["summary"] == f"torch is {version('torch')}, and >=99 is expected"


@pytest.mark.parametrize("companion", ["torchvision==0.28.0", "torchaudio==2.11.0", "torchaudio==2.9.1"])
def test_companion_mismatch(validate, env, companion):
    env.pip_install(companion, "pillow")
    result = validate(*TORCH, "--suite", "compute")
    assert_only(result, "companion-mismatch")
    name = companion.partition("=")[0]
    wanted = {"torchvision": "torchvision==0.28.0", "torchaudio": "'torchaudio>=2.11'"}[name]
    assert (
        f"--force-reinstall {wanted} --index-url https://download.pytorch.org/whl/cpu" in result.cause["fix"]
    )
    assert result.having("failed", "error") == {f"compute.{name}[torch,cpu]"}


def test_numpy_abi_and_its_fix(validate, env, apply_fix):
    env.pip_install("bottleneck==1.3.7")
    result = validate("--framework", "none", "--require", "bottleneck")
    assert_only(result, "numpy-abi")
    assert "bottleneck 1.3.7" in result.cause["summary"]
    apply_fix(result)
    assert validate("--framework", "none", "--require", "bottleneck").code == 0


def test_numpy_abi_in_another_package_with_another_message(validate, env):
    env.pip_install("cftime==1.6.2")
    result = validate("--framework", "none", "--require", "cftime")
    assert_only(result, "numpy-abi")
    assert "cftime" in result.cause["summary"]


def test_protobuf_mismatch_and_its_fix(validate, env, apply_fix):
    env.pip_install("protobuf==3.20.3")
    result = validate()
    assert_only(result, "protobuf-mismatch")
    assert not result.warnings
    assert result.having("failed") == {"versions.import[tensorflow]"}
    assert result.checks["devices.computes[tensorflow,cpu]"]["status"] == "blocked"
    assert result.checks["devices.computes[torch,cpu]"]["status"] == "passed"
    apply_fix(result)
    assert validate("--framework", "tensorflow").code == 0


@pytest.mark.parametrize(
    "file", ["torch.py", "json.py", "random.py", "selectors.py", "typing_extensions/__init__.py"]
)
def test_module_shadowed(validate, tmp_path, file):
    path = tmp_path / file
    path.parent.mkdir(exist_ok=True)
    path.write_text("answer = 42\n")
    result = validate(*TORCH)
    assert_only(result, "module-shadowed")
    assert str(tmp_path / file.partition("/")[0]) in result.cause["summary"]


def test_module_shadowed_on_pythonpath_and_its_fix(validate, tmp_path, apply_fix):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/numpy.py").write_text("__version__ = '2.0'\n")
    arguments, variables = (
        ("--framework", "none", "--require", "numpy"),
        {"PYTHONPATH": str(tmp_path / "lib")},
    )
    # The runner needs no NumPy, so it is only the target that the file gets in the way of.
    result = validate(*arguments, env=variables)
    assert_only(result, "module-shadowed")
    apply_fix(result)
    assert validate(*arguments, env=variables).code == 0


def test_a_folder_that_shadows_a_namespace_package(validate, tmp_path):
    (tmp_path / "google").mkdir()
    (tmp_path / "google/__init__.py").touch()
    assert_only(validate("--framework", "none", "--require", "protobuf"), "module-shadowed")


def test_a_shadow_that_breaks_nothing_passes(validate, tmp_path):
    (tmp_path / "random.py").write_text(Path(random.__file__).read_text())
    assert validate(*TORCH, "--suite", "compute").code == 0


def test_a_shadow_that_nothing_imports_is_not_blamed(validate, env, tmp_path):
    (tmp_path / "antigravity.py").touch()
    env.add_distribution("trainer", "1.0", {"trainer.py": "1 / 0"})
    assert_only(validate("--framework", "none", "--require", "trainer"), "unknown")


def test_file_corrupt(validate, env):
    env.take("torch")
    with open(env.site / "torch/lib/libtorch_cpu.so", "rb") as library:
        env.write("torch/lib/libtorch_cpu.so", library.read(20_000_000))
    result = validate(*TORCH)
    assert_only(result, "file-corrupt")
    assert "libtorch_cpu.so" in result.cause["summary"]
    assert result.checks["devices.computes[torch,cpu]"]["status"] == "blocked"
    assert "SIGBUS" in result.checks["versions.import[torch]"]["message"]
    assert "--no-cache-dir torch==2.13.0" in result.cause["fix"]


@pytest.mark.parametrize(
    ("file", "keep"), [("cftime/_cftime.*.so", 0), ("cftime/_cftime.*.so", 5000), ("cftime/__init__.py", 30)]
)
def test_file_corrupt_in_another_package_and_its_fix(validate, env, apply_fix, file, keep):
    env.pip_install("cftime==1.6.4.post1")
    (path,) = env.site.glob(file)
    env.write(path, path.read_bytes()[:keep] + (b"(" if path.suffix == ".py" else b""))
    result = validate("--framework", "none", "--require", "cftime")
    assert_only(result, "file-corrupt")
    apply_fix(result)
    assert validate("--framework", "none", "--require", "cftime").code == 0


def test_import_hang_and_its_fix(validate, env, apply_fix):
    plugin = {"torch_widget.py": "import threading\ndef start(): threading.Event().wait()\n"}
    env.add_distribution(
        "widget", "1.0", plugin, entry_points="[torch.backends]\nwidget = torch_widget:start\n"
    )
    result = validate(*TORCH, "--check-timeout", "20s")
    assert_only(result, "import-hang")
    assert result.cause["summary"] == "importing torch hangs in widget"
    assert "torch_widget.py" in result.checks["versions.import[torch]"]["detail"]
    apply_fix(result)
    assert validate(*TORCH).code == 0


@pytest.fixture
def fast_math_library(tmp_path):
    """What `-shared -ffast-math` links in up to gcc 12, whichever gcc this is."""
    startup = subprocess.check_output(["gcc", "-print-file-name=crtfastmath.o"], text=True).strip()
    subprocess.run(["gcc", "-shared", startup, "-o", tmp_path / "libquick.so"], check=True)
    return tmp_path / "libquick.so"


def test_flush_to_zero_at_start_up(validate, env, fast_math_library):
    env.at_start_up(f"import ctypes; ctypes.CDLL({str(fast_math_library)!r})")
    result = validate(*TORCH, "--suite", "compute", "--suite", "finite")
    assert_only(result, "flush-to-zero")
    assert result.cause["summary"].startswith("libquick.so ")
    assert result.having("failed") == {"compute.subnormals[torch]"}


def test_flush_to_zero_by_a_required_package(validate, env, fast_math_library):
    files = {
        "quick/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/libquick.so')",
        "quick/libquick.so": fast_math_library.read_bytes(),
    }
    env.add_distribution("quick", "1.0", files)
    result = validate("--framework", "none", "--require", "quick")
    assert_only(result, "flush-to-zero")
    assert "--upgrade quick" in result.cause["fix"]


@pytest.mark.tier("qemu")
def test_cpu_instruction_missing(validate, env, tmp_path):
    # The wrapper is the interpreter's own name, so that the workers start through it too.
    wrapper = env.python.with_name("python-on-nehalem")
    wrapper.write_text(f'#!/bin/sh\nexec {tool("qemu-x86_64")} -cpu Nehalem -0 "$0" {env.python} "$@"\n')
    wrapper.chmod(0o755)
    result = validate("--framework", "tensorflow", python=wrapper)
    assert_only(result, "cpu-instruction-missing")
    assert "avx" in " ".join(result.cause["evidence"]).lower()


def test_an_illegal_instruction_on_a_capable_cpu_is_not_blamed_on_it(validate, env):
    env.add_distribution("trap", "1.0", {"trap.py": "import os, signal; os.kill(os.getpid(), signal.SIGILL)"})
    result = validate("--framework", "none", "--require", "trap")
    capable = {"avx", "avx2", "fma"} <= set(result.target["facts"]["system"]["cpu_features"])
    assert_only(result, "unknown" if capable else "cpu-instruction-missing")
    assert "SIGILL" in result.stdout


def test_dependency_conflict_is_a_warning_until_strict(validate, env, tmp_path):
    env.pip_install("sympy==1.12")
    result = validate(*TORCH)
    assert (result.code, result.warnings) == (0, ["dependency-conflict"]), result
    assert_only(validate(*TORCH, "--strict"), "dependency-conflict")


def test_wrong_result(validate, env):
    env.after_import("torch", "matmul = torch.matmul\ntorch.matmul = lambda a, b: matmul(a, b) * 2")
    result = validate(*TORCH, "--suite", "compute")
    assert_only(result, "wrong-result")
    assert result.cause["side"] == "image"
    assert len(result.having("failed")) == 4
    assert "compute.matmul[torch,cpu,float16]: float16 matmul, index 0: got " in result.cause["evidence"][0]


def test_independent_faults_are_each_reported(validate, env):
    env.pip_install("bottleneck==1.3.7")
    result = validate(
        "--framework", "none", "--require", "bottleneck", "--require", "jax", "--require", "numpy<1"
    )
    assert sorted(result.causes) == ["numpy-abi", "package-missing", "version-mismatch"]


def test_a_cut_library_that_no_wheel_owns(validate, env, tmp_path):
    (tmp_path / "libsystem.so").touch()
    env.add_distribution("user", "1.0", {"user.py": f"import ctypes; ctypes.CDLL('{tmp_path}/libsystem.so')"})
    assert_only(validate("--framework", "none", "--require", "user"), "file-corrupt")

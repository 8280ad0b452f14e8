"""The plug-in, under plain pytest and in a target."""

import os
import subprocess

import pytest
from junitparser import JUnitXml

from tests.support import sim
from tests.support.envs import Env
from tests.system.own_tests.project import own_checks

PACKAGES = {
    '"fine>=2.4"': ("passed", ""),
    '"fine 2.4"': ("passed", ""),
    '"fine==2.4.1"': ("passed", ""),
    'accelerator="cpu"': ("passed", ""),
    '"fine>=2.10"': ("skipped", "needs fine>=2.10, and found 2.4.1+cpu"),
    '"fine", "absent"': ("skipped", "needs absent, which is not installed"),
    '"absent", "broken"': ("error", "OSError: libbroken.so: cannot open"),
    '"broken>=9"': ("error", "OSError: libbroken.so: cannot open"),
    '"fine>>2"': ("error", "requires: 'fine>>2' is not a package requirement"),
    '["fine"]': ("error", "each package is a string"),
    "gpu=2": ("error", "gpu is not one of its keywords"),
    'gpus="2"': ("error", "is not a count"),
    'accelerator="tpu"': ("error", "is not one of cuda"),
}
# Simulated: only what the torch back end reads in order to list devices.
TWO_AMD_GPUS = """
    import types, torch

    torch.version.hip = "6.3"
    torch.cuda.is_available = lambda: True
    torch.cuda.init = lambda: None
    torch.cuda.device_count = lambda: 2
    gpu = types.SimpleNamespace(name="Simulated", gcnArchName="gfx942", total_memory=1)
    torch.cuda.get_device_properties = lambda index: gpu
"""
PER_DEVICE = "def test_it(torch_device): assert str(torch_device) in ('cpu', 'cuda:0', 'cuda:1')\n"


def marked(*arguments):
    tests = (f"@pytest.mark.requires({each})\ndef test_{n}(): pass\n" for n, each in enumerate(arguments))
    return "import pytest\n" + "".join(tests)


def plain_pytest(project, source, *arguments, env=None):
    """The outcome and message of each test."""
    project.write({"test_it.py": source})
    command = [project.python, "-m", "pytest", "--strict-markers", "--junitxml=junit.xml", *arguments]
    subprocess.run(command, cwd=project.root, env={**os.environ, **(env or {})})
    return {
        case.name: next(((type(each).__name__.lower(), each.message) for each in case.result), ("passed", ""))
        for suite in JUnitXml.fromfile(project.root / "junit.xml")
        for case in suite
    }


def test_requires_follows_the_rules_of_expect(project, tmp_path):
    env = Env(tmp_path)
    env.add_distribution("fine", "2.4.1+cpu", {"fine.py": ""})
    env.add_distribution("broken", "1", {"broken.py": "raise OSError('libbroken.so: cannot open')"})
    found = plain_pytest(project, marked(*PACKAGES), env={"PYTHONPATH": str(env.site)})
    for (outcome, message), (wanted, words) in zip(found.values(), PACKAGES.values(), strict=True):
        assert outcome == wanted, message
        assert words in message


def test_loading_imports_nothing_more_and_a_projects_own_fixture_wins(project):
    source = """
        import sys, pytest

        @pytest.fixture
        def torch_device(): return "mine"

        def test_it(torch_device):
            assert torch_device == "mine"
            assert not {"torch", "tensorflow", "numpy"} & sys.modules.keys()
            ours = {name for name in sys.modules if name.startswith("gpu_validate")}
            assert ours == {"gpu_validate_suites", "gpu_validate_suites.plugin"}
    """
    assert plain_pytest(project, source) == {"test_it": ("passed", "")}


@pytest.mark.tier("frameworks")
@pytest.mark.parametrize("required", [False, True])
def test_with_no_gpu(project, required):
    arguments = ["--use-accelerator=cuda", *(["--require-accelerator"] if required else [])]
    source = marked('"torch", gpus=1') + PER_DEVICE
    found = plain_pytest(project, source, *arguments, env={"CUDA_VISIBLE_DEVICES": ""})
    outcomes = {name: outcome for name, (outcome, _) in found.items()}
    if required:
        assert outcomes == {"test_0": "error", "test_it[cpu]": "passed", "test_it[cuda]": "error"}
    else:
        assert outcomes == {"test_0": "skipped", "test_it[cpu]": "passed"}
    assert "needs a GPU: " in found["test_0"][1]


@pytest.mark.tier("frameworks")
def test_torch_device_runs_once_per_device(project):
    project.write({"conftest.py": TWO_AMD_GPUS})
    assert plain_pytest(project, PER_DEVICE) == {
        f"test_it[{name}]": ("passed", "") for name in ("cpu", "rocm:0", "rocm:1")
    }


@pytest.mark.tier("frameworks")
@pytest.mark.parametrize(
    ("keys", "devices"),
    [
        ({"accelerator": "rocm"}, ["cpu", "rocm:0", "rocm:1"]),
        ({"accelerator": "rocm", "hardware": False}, ["cpu"]),
        ({"accelerator": "cpu"}, ["cpu"]),
        ({"accelerator": "cuda"}, ["cpu", None]),
    ],
)
def test_the_target_chooses_the_devices(project, keys, devices):
    run = project.write({"conftest.py": TWO_AMD_GPUS, "tests/test_it.py": PER_DEVICE}).run(**keys)
    assert [(check["backend"], check["device"], check["status"]) for check in own_checks(run).values()] == [
        ("torch", device, "passed" if device else "failed") for device in devices
    ]


@pytest.mark.tier("toolchains")
def test_with_no_framework_the_driver_counts_the_gpus(project, bare):
    source = marked('gpus=2, accelerator="cuda"', 'accelerator="gpu"', "gpus=3", 'accelerator="rocm"')
    project.python = bare.python
    run = project.write({"tests/test_it.py": source}).run(sim.Machine("cuda", 2).env(), accelerator="cuda")
    assert [(check["status"], check["message"]) for check in own_checks(run).values()] == [
        ("passed", ""),
        ("passed", ""),
        ("skipped", "needs 3 GPUs, and found 2"),
        ("skipped", "needs rocm, and the accelerator is cuda"),
    ]
    assert run.code == 0, run


@pytest.mark.tier("frameworks")
def test_tensorflow_counts_its_own_gpus_and_is_left_as_it_was(project):
    source = marked('"tensorflow", gpus=1') + (
        "def test_after():\n    import os, tensorflow\n"
        "    assert tensorflow.config.get_soft_device_placement() and 'HIP_VISIBLE_DEVICES' not in os.environ"
    )
    assert plain_pytest(project, source, env={"CUDA_VISIBLE_DEVICES": ""}) == {
        "test_0": ("skipped", "needs a GPU: tensorflow finds none"),
        "test_after": ("passed", ""),
    }

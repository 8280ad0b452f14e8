"""Devices for the real frameworks, on a machine that has none. The stand-ins are in tests/sim/frameworks.

    cli.run(folder, "--accelerator=mlu", env=standins.torch_mlu())
    cli.run(folder, "--accelerator=mps", env=standins.tensorflow_plugin("mps", wrong_value="MatMul"))
    cli.run(folder, "--python", cuda_python, env=standins.torch_cuda(sim.Machine("cuda", 2), no_wait=True))

Each function returns the variables to add to a process's environment, and takes the fields of `Faults`. Every
kernel is the framework's own for the CPU, so these test our calls and nothing of a vendor's code.
"""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

from tests.sim.frameworks import build

TARGET = Path(build.__file__).with_name("target")
TENSORFLOW_TYPES = {"mps": "GPU", "xpu": "XPU", "mlu": "MLU"}


@dataclass(frozen=True)
class Faults:
    """Of the last device. An operation has its framework's name: `mm`, only `mm.out`, or `MatMul`."""

    no_wait: bool = False  # a wait for it returns while work is still queued
    wrong_value: str | None = None  # the last element of this operation's result is wrong
    # This operation's result lands on the first device. Under TensorFlow no device has a kernel for it,
    # and with soft placement it runs on the host.
    wrong_device: str | None = None

    def env(self):
        return {f"STANDIN_{name.upper()}": str(value) for name, value in asdict(self).items() if value}


def torch_mlu(**faults):
    """Two `mlu` devices for the CPU build of torch."""
    return {"PYTHONPATH": str(TARGET), **Faults(**faults).env()}


def tensorflow_plugin(accelerator, **faults):
    """Two PluggableDevices for the CPU build of TensorFlow."""
    return {
        "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(build.pluggable_device()),
        "STANDIN_DEVICE_TYPE": TENSORFLOW_TYPES[accelerator],
        **Faults(**faults).env(),
    }


def torch_cuda(machine, **faults):
    """The GPUs of a `sim.Machine` for the CUDA build of torch."""
    return {
        **machine.env(),
        "PYTHONPATH": str(TARGET),
        "STANDIN_CUDA_RUNTIME": str(build.cuda_runtime()),
        **Faults(**faults).env(),
    }


def assert_healthy(run, framework, accelerator, but):
    """Both devices passed all that the CPU did, and no check was skipped whose id does not match `but`."""
    assert (run.code, run.causes, run.warnings) == (0, [], []), run
    assert f"exercised cpu, {accelerator}:0, {accelerator}:1" in run.stdout, run
    passed = run.having("passed")
    on_cpu = [id for id in passed if f"[{framework},cpu" in id]
    wanted = {id.replace(",cpu", f",{accelerator}:{index}") for id in on_cpu for index in (0, 1)}
    wanted |= {id for id in run.checks if f"[{framework},{accelerator}:" in id}
    assert [id for id in wanted - passed if not re.search(but, id)] == [], run


def in_each_type(id, words, types=("float16", "bfloat16", "float32")):
    return {id.format(dtype): words for dtype in types}


def assert_caught(run, summary, failures):
    """Just these checks failed, each with its words, and a wrong result is the one cause of them all."""
    assert (run.code, run.causes) == (1, ["wrong-result"]), run
    assert run.cause["summary"] == summary, run
    assert run.having("failed", "error", "blocked") == set(failures), run
    for id, words in failures.items():
        assert words in run.checks[id]["message"], run.checks[id]
        assert run.checks[id]["cause"] == "wrong-result", run.checks[id]

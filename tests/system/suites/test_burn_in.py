"""The framework's half of a burn-in, from the schedule to the report. Its products run on the CPU."""

import pytest

from tests.support import cli, sim
from tests.support.envs import Env

pytestmark = pytest.mark.tier("toolchains", "frameworks")

# Real CPU torch, with a second device under the simulated GPU's name. `requires_grad` marks its sums.
AS_A_GPU = """
    import sys
    if "gpu_validate_suites.tasks.backend" in sys.modules:
        import pynvml  # as torch.cuda does
        from gpu_validate_suites.backends import torch as module
        from gpu_validate_suites.backends.torch.backend import TorchBackend
        from gpu_validate_suites.backends.torch.device import TorchDevice

        describe = module.describe
        module.describe = lambda: {**describe(), "vendor": "cuda", "cuda": "13.0", "archs": ["sm_90"]}

        def load(accelerator, publish):
            publish({"devices": [{"name": "cuda:0", "arch": "sm_90"}]})
            backend = TorchBackend([])
            gpu = TorchDevice(backend, "cpu", "sm_90")
            gpu.name, gpu.add = "cuda:0", lambda left, right: (left + right).requires_grad_()
            backend.accelerators = [gpu]
            backend.place_of = lambda tensor: "cuda:0" if tensor.requires_grad else "cpu"
            return backend

        module.load = load
"""
GOES_WRONG = """
        import itertools
        matmul, calls = torch.matmul, itertools.count()
        torch.matmul = lambda a, b, out: matmul(a, b, out=out).mul_(1 + (next(calls) == 12))
"""


def burn(tmp_path, more=""):
    env = Env(tmp_path)
    env.add_distribution("pynvml", "11.4.1", {"pynvml.py": "def nvmlInit(): raise TypeError('too old')"})
    env.after_import("torch", AS_A_GPU + more)
    options = ["--python", env.python, "--accelerator=cuda", "--framework=torch", "--suite=stress"]
    return cli.run(tmp_path, *options, "--duration=2s", env=sim.Machine("cuda", [sim.Gpu(power=640)]).env())


def test_it_takes_half_of_the_duration_and_reads_the_sensors_past_the_targets_binding(tmp_path):
    run = burn(tmp_path)
    assert run.code == 0, run
    for id in ("stress.burn[native,cuda:0]", "stress.products[torch,cuda:0]"):
        assert run.checks[id]["seconds"] >= 1
        assert run.checks[id]["metrics"]["peak_power"]["value"] == 640


def test_a_product_that_changes_is_the_gpus_fault(tmp_path):
    run = burn(tmp_path, GOES_WRONG)
    assert (run.code, run.cause["summary"]) == (1, "cuda:0 gives wrong results under load"), run

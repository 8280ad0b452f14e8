"""The real torch and TensorFlow on two stand-in devices, so that the back ends' lines for a GPU run."""

import pytest

from tests.support import cli, standins
from tests.support.envs import Env

pytestmark = pytest.mark.tier("frameworks", "toolchains")


def validate(folder, framework, accelerator, suites, env, *options):
    options = [
        *options,
        f"--framework={framework}",
        f"--accelerator={accelerator}",
        "--strict",
        "--no-experiments",
    ]
    return cli.run(folder, *options, *(f"--suite={suite}" for suite in suites.split()), env=env)


def test_torch_passes_on_a_plug_in_device(tmp_path):
    run = validate(tmp_path, "torch", "mlu", "scatter finite compute", standins.torch_mlu())
    standins.assert_healthy(run, "torch", "mlu", but="float64|native|torchvision|torchaudio|attention_kernel")
    assert "scatter.device_to_device[torch,mlu:1,mlu:0]" in run.having("passed")


def test_torch_is_caught_with_a_missing_wait_a_wrong_device_and_a_wrong_value(tmp_path):
    env = standins.torch_mlu(no_wait=True, wrong_device="convolution", wrong_value="bmm")
    run = validate(tmp_path, "torch", "mlu", "scatter compute", env)
    failures = {
        "scatter.asynchronous[torch,mlu:1]": "the asynchronous copy, index 0: got bits 0x0,",
        **standins.in_each_type("compute.convolution[torch,mlu:1,{}]", "is on mlu:0, not on mlu:1"),
        **standins.in_each_type("compute.attention[torch,mlu:1,{}]", "attention, index"),
    }
    standins.assert_caught(run, "torch gives wrong results on mlu:1", failures)


def test_tensorflow_passes_on_a_plug_in_device_that_has_no_xla(tmp_path):
    """Apple's has none. Nor has a plug-in's device any details to give until it has been started."""
    env = standins.tensorflow_plugin("mps")
    run = validate(tmp_path, "tensorflow", "mps", "scatter finite compute xla", env)
    standins.assert_healthy(run, "tensorflow", "mps", but="float64|xla")
    assert "2 x Simulated device" in run.stdout
    assert run.checks["xla.matches_eager[tensorflow,cpu]"]["status"] == "passed"
    assert run.checks["xla.matches_eager[tensorflow,mps:1]"]["message"] == "mps:1 has no XLA compiler"


def test_tensorflow_passes_on_a_device_type_of_the_plug_ins_own(tmp_path):
    run = validate(tmp_path, "tensorflow", "xpu", "scatter compute xla", standins.tensorflow_plugin("xpu"))
    standins.assert_healthy(run, "tensorflow", "xpu", but="xla")
    assert "compute.matmul[tensorflow,xpu:1,float64]" in run.having("passed")


def test_tensorflow_is_caught_with_a_missing_wait_a_wrong_device_and_a_wrong_value(tmp_path):
    env = standins.tensorflow_plugin("mlu", no_wait=True, wrong_device="Conv2D", wrong_value="Softmax")
    careless = Env(tmp_path)
    careless.after_import("tensorflow", "tensorflow.config.set_soft_device_placement = lambda enabled: None")
    run = validate(tmp_path, "tensorflow", "mlu", "scatter compute", env, "--python", careless.python)
    each, types = standins.in_each_type, ("float16", "float32")  # no Conv2D means no bfloat16 arithmetic
    stale = "index 0: got bits 0xa5a5a5a5,"
    failures = {
        "scatter.host_to_device[tensorflow,mlu:1]": stale,
        "scatter.device_to_device[tensorflow,mlu:0,mlu:1]": stale,
        **each("compute.convolution[tensorflow,mlu:0,{}]", "is on cpu, not on mlu:0", types),
        **each("compute.convolution[tensorflow,mlu:1,{}]", "is on cpu, not on mlu:1", types),
        **each("compute.attention[tensorflow,mlu:1,{}]", "attention, index", types),
    }
    standins.assert_caught(run, "tensorflow gives wrong results on mlu:1, mlu:0", failures)

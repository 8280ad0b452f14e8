"""The real CUDA build of torch on simulated GPUs, with its CPU kernels in place of its CUDA ones."""

from dataclasses import replace

import pytest

from tests.support import cli, sim, standins
from tests.support.tiers import CUDA_ENV

pytestmark = pytest.mark.tier("cuda-wheels", "toolchains")

H100 = sim.Gpu(memory=2048 * sim.MIB)
T4 = sim.Gpu(memory=2048 * sim.MIB, model="Simulated T4", arch="sm_75")
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")


def validate(folder, *options, gpus=(H100, H100), **faults):
    env = standins.torch_cuda(sim.Machine("cuda", list(gpus)), **faults)
    target = ["--python", CUDA_ENV / "bin/python", "--accelerator=cuda", "--framework=torch"]
    return cli.run(folder, *target, "--no-experiments", *options, env=env)


def test_the_quick_level_passes_with_the_cross_check(tmp_path):
    run = validate(tmp_path, "--level=quick", "--strict")
    standins.assert_healthy(run, "torch", "cuda", but="attention_kernel.*(flash|cudnn),float32")
    for check in ("finite.sees_native_fill", "finite.seen_by_native_scan"):
        assert {f"{check}[torch,cuda:1,{dtype}]" for dtype in FLOATS} <= run.having("passed")
    assert "compute.attention_kernel[torch,cuda:1,flash,bfloat16]" in run.having("passed")
    assert "dtype" in run.checks["compute.attention_kernel[torch,cuda:1,flash,float32]"]["message"]


def test_a_burn_in_and_a_data_loader_pass(tmp_path):
    run = validate(tmp_path, "--suite=stress", "--suite=dataloader", "--duration=2s")
    assert run.code == 0, run
    assert "dataloader.worker_processes[torch]" in run.having("passed")
    for gpu in ("cuda:0", "cuda:1"):
        metrics = run.checks[f"stress.products[torch,{gpu}]"]["metrics"]
        assert metrics["products"]["value"] > 1
        assert metrics["peak_temperature"]["value"] == H100.temperature


def test_a_burn_in_catches_a_wrong_product(tmp_path):
    run = validate(tmp_path, "--suite=stress", "--duration=1s", wrong_value="mm.out")
    failures = {"stress.products[torch,cuda:1]": "away from the float32 one"}
    standins.assert_caught(run, "cuda:1 gives wrong results under load", failures)


def test_a_driver_with_no_ptx_compiler_only_warns(tmp_path):
    run = validate(tmp_path, "--suite=finite", gpus=[replace(H100, module_error=221)])
    assert (run.code, run.warnings) == (0, ["native-unavailable"]), run


def test_a_gpu_that_faults_in_torchs_process_takes_no_other_with_it(tmp_path):
    run = validate(tmp_path, "--suite=finite", gpus=[replace(H100, kernel_error=719), H100])
    assert run.causes == ["gpu-fault"], run
    assert "finite.seen_by_native_scan[torch,cuda:1,float32]" in run.having("passed")


def test_the_collectives_pass_with_gloo_in_the_place_of_nccl(tmp_path):
    small = sim.Gpu(memory=256 * sim.MIB)
    run = validate(tmp_path, "--suite=collectives", gpus=[small, small])
    assert run.code == 0, run
    for operation in ("all_reduce", "all_gather", "broadcast"):
        assert run.checks[f"collectives.{operation}[torch]"]["metrics"]["rate"]["value"] > 0


def test_a_missing_wait_a_wrong_device_and_a_wrong_value_are_caught(tmp_path):
    faults = {"no_wait": True, "wrong_device": "nms", "wrong_value": "convolution"}
    run = validate(tmp_path, "--suite=scatter", "--suite=finite", "--suite=compute", **faults)
    each = standins.in_each_type
    failures = {
        "scatter.asynchronous[torch,cuda:1]": "the asynchronous copy, index 0: got bits 0x0,",
        **each("finite.sees_native_fill[torch,cuda:1,{}]", "that our kernel wrote", FLOATS),
        **each("finite.seen_by_native_scan[torch,cuda:1,{}]", "that torch wrote", FLOATS),
        **each("compute.convolution[torch,cuda:1,{}]", "conv2d, index 191", FLOATS),
        "compute.torchvision[torch,cuda:1]": "is on cuda:0, not on cuda:1",
        "compute.torchaudio[torch,cuda:1]": "lfilter, index 15",  # it convolves too
    }
    standins.assert_caught(run, "torch gives wrong results on cuda:1", failures)


def test_a_wrong_flash_attention_is_caught_though_torch_prefers_another_kernel(tmp_path):
    run = validate(tmp_path, "--suite=compute", wrong_value="_scaled_dot_product_flash_attention")
    failures = standins.in_each_type("compute.attention_kernel[torch,cuda:1,flash,{}]", "index 8191", HALVES)
    standins.assert_caught(run, "torch gives wrong results on cuda:1", failures)


def test_an_older_second_gpu_gets_only_the_attention_kernels_that_it_has(tmp_path):
    """torch chooses by the current device, wherever the tensors are."""
    run = validate(tmp_path, "--suite=compute", gpus=[H100, T4])
    assert run.code == 0, run
    assert "compute.attention[torch,cuda:1,float16]" in run.having("passed")
    assert "compute.attention_kernel[torch,cuda:1,efficient,float16]" in run.having("passed")
    flash = run.checks["compute.attention_kernel[torch,cuda:1,flash,float16]"]
    assert (flash["status"], "sm 7.5" in flash["message"]) == ("skipped", True)


def test_nine_gpus_do_not_reach_the_limit_on_recompiling(tmp_path):
    run = validate(tmp_path, "--suite=compile", gpus=[H100] * 9)
    assert run.code == 0, run
    assert "compile.matches_eager[torch,cuda:8]" in run.having("passed")

"""The built-in load on the tensor cores."""

import random

import numpy as np
import pytest

from gpu_validate_suites.backends.native import hiprtc, tensor
from gpu_validate_suites.checks.stress import burn
from gpu_validate_suites.contract.outcomes import Mismatch
from tests.support.sim import Gpu
from tests.unit.checks.running import meter


@pytest.fixture
def product(gpu):
    if not tensor.is_supported(gpu.context.facts["arch"]):
        pytest.skip("this GPU has no tensor cores")
    return tensor.TensorProduct(gpu.context)


def test_all_warps_agree_at_every_scale(product):
    assert all(product.run(2, lambda: None) > 0 for _ in tensor.SCALES)


@pytest.mark.parametrize("element", [0, 255, 16_383, 16_384, 32_767])
def test_the_lowest_bit_of_one_operand_changes_the_totals(product, element):
    """Otherwise rounding would hide a small fault."""
    operands = np.full(2 * tensor.SIDE * tensor.DEPTH, 1.0, "f2")
    before, _ = product._multiply(operands.tobytes(), "ones", 1, lambda: None)
    operands.view("u2")[element] ^= 1
    after, _ = product._multiply(operands.tobytes(), "ones", 1, lambda: None)
    assert before != after


def test_a_fault_that_all_multiprocessors_share_is_caught(product, monkeypatch):
    multiply = product._multiply
    monkeypatch.setattr(product, "_multiply", lambda data, *rest: multiply(bytes(512) + data[512:], *rest))
    with pytest.raises(tensor.Inconclusive, match=r"the tensor cores of \S+ all agree on \S+, where"):
        product._check_a_known_product()


@pytest.mark.parametrize(
    ("scale", "least", "most"),
    [("ordinary", 0.25, 4), ("tiny", 0, 2**-11), ("huge", 4096, 65536), ("mixed", 0, 65536)],
)
def test_the_operands_are_finite_and_span_their_scale(scale, least, most):
    values = np.frombuffer(
        tensor._random_halves(1 << 20, tensor.SCALES[scale], random.Random(0)), "f2"
    ).astype("f4")
    assert values.min() < 0 < values.max()
    assert np.abs(values).min() == least
    assert most * 0.99 < np.abs(values).max() < most


def test_a_kernel_that_did_not_run_is_no_agreement(boot, accelerator):
    (gpu,) = boot(accelerator, Gpu(dropped_kernel=tensor.KERNEL)).devices
    with pytest.raises(Mismatch, match="gave no result"):
        tensor.TensorProduct(gpu.context)


@pytest.mark.tier("toolchains")
@pytest.mark.parametrize(
    ("accelerator", "arch"), [("cuda", "sm_70"), ("rocm", "gfx1030"), ("rocm", "gfx906")]
)
def test_a_gpu_with_no_such_kernel_burns_without_it_and_says_so(boot, accelerator, arch):
    readings = meter()
    burn(*boot(accelerator, Gpu(arch=arch, dropped_kernel=tensor.KERNEL)).devices, readings)
    assert "tensor_rate" not in readings.metrics
    assert readings.remark == f"no tensor cores were loaded: there is no built-in kernel for {arch}"


@pytest.mark.tier("toolchains")
def test_a_compiler_that_refuses_only_this_kernel_does_not_cost_the_burn(boot, monkeypatch):
    compile = hiprtc.Compiler.compile

    def too_old(self, module, arch):
        if module == "tensor":
            raise hiprtc.CompileError("unknown builtin")
        return compile(self, module, arch)

    monkeypatch.setattr(hiprtc.Compiler, "compile", too_old)
    readings = meter()
    burn(*boot("rocm").devices, readings)
    assert readings.metrics["products"]["value"] >= 1
    assert readings.remark == "no tensor cores were loaded: hiprtc: unknown builtin"

"""The operations that models are made of give the float64 answer, to the precision of their type."""

from __future__ import annotations

import functools
import importlib
import itertools
from types import ModuleType
from typing import Callable, Sequence

from gpu_validate_suites.backends.arrays import BFLOAT16, FLOAT16, FLOAT32, FLOATS, Array, DType
from gpu_validate_suites.backends.base import Backend, Device, Tensor
from gpu_validate_suites.backends.capabilities import Arrays, Models, Operators, Training
from gpu_validate_suites.backends.verify import (
    expect_close,
    expect_equal,
    expect_placed,
    expect_same_bits,
    expect_subnormals,
    fetch,
)
from gpu_validate_suites.checks.kit import reference
from gpu_validate_suites.checks.kit.precision import tolerance
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.outcomes import Skip
from gpu_validate_suites.probes.python.importing import has_code

ATTENTION_KERNELS = ("flash", "efficient", "cudnn", "math")


@check("operators", dtype=FLOATS)
def matmul(device: Operators, dtype: DType) -> None:
    """A matrix product. The sizes are multiples of 8, as tensor cores need."""
    device.require_arithmetic(dtype)
    left, right = Array.seeded(dtype, (16, 40), "left"), Array.seeded(dtype, (40, 24), "right")
    wanted = reference.matmul(reference.rows(left), reference.rows(right))
    product = device.matmul(device.upload(left), device.upload(right))
    _expect_result(device, product, (16, 24), wanted, dtype, "matmul", terms=40)


@check("operators", dtype=FLOATS)
def convolution(device: Operators, dtype: DType) -> None:
    """A two-dimensional convolution, which is what loads cuDNN or MIOpen."""
    device.require_arithmetic(dtype)
    images, filters = (
        Array.seeded(dtype, (2, 5, 6, 8), "images"),
        Array.seeded(dtype, (3, 3, 8, 8), "filters"),
    )
    outputs = device.convolve(device.upload(images), device.upload(filters))
    _expect_result(
        device, outputs, (2, 3, 4, 8), reference.convolve(images, filters), dtype, "conv2d", terms=72
    )


@check("operators", dtype=FLOATS)
def attention(device: Operators, dtype: DType) -> None:
    """Scaled dot-product attention, through the fused kernel where the framework has one."""
    device.require_arithmetic(dtype)
    shape = (1, 2, 8, 32)
    inputs = [Array.seeded(dtype, shape, role) for role in ("query", "key", "value")]
    outputs = device.attend(*map(device.upload, inputs))
    _expect_result(device, outputs, shape, reference.attend(*inputs), dtype, "attention", terms=40)


@check("torch-tensors", per="gpu", kernel=ATTENTION_KERNELS, dtype=[FLOAT16, BFLOAT16, FLOAT32])
def attention_kernel(device: Operators, kernel: str, dtype: DType) -> None:
    """Each of torch's attention kernels, asked for by name, on the CUDA and ROCm GPUs that have it."""
    from gpu_validate_suites.backends.torch.attention import only

    device.require_arithmetic(dtype)
    with only(kernel, device):
        inputs, wanted = _long_attention(dtype)
        outputs = device.attend(*map(device.upload, inputs))
    _expect_result(device, outputs, inputs[0].shape, wanted, dtype, f"{kernel} attention", terms=128)


@functools.lru_cache(maxsize=None)
def _long_attention(dtype: DType) -> tuple[list[Array], reference.Matrix]:
    """Inputs and their result. Some releases have cuDNN's kernel only for lengths that 64 divides."""
    inputs = [Array.seeded(dtype, (1, 2, 64, 64), role) for role in ("query", "key", "value")]
    return inputs, reference.attend(*inputs)


@check("training")
def training(device: Training) -> None:
    """Three steps of gradient descent, in mixed precision on a GPU, move each weight as they should."""
    _expect_descent(device, device.train, 3, device.mixed_precision)


@check("models")
def model(device: Models) -> None:
    """What every job does first: layers, a backward pass and an optimizer's step, in torch.nn or Keras."""
    _expect_descent(device, device.fit, 1, device.model_precision())


def _expect_descent(
    device: Device, step: Callable[..., Sequence[Tensor]], steps: int, precision: DType
) -> None:
    rate = 0.05
    inputs, targets = Array.seeded(FLOAT32, (16, 8), "inputs"), Array.seeded(FLOAT32, (16, 8), "targets")
    initial = [Array.seeded(FLOAT32, (8, 16), "first"), Array.seeded(FLOAT32, (16, 8), "second")]
    wanted = [reference.rows(weight) for weight in initial]
    weights: Sequence[Tensor] = [device.upload(weight) for weight in initial]
    for _ in range(steps):
        wanted = reference.train(reference.rows(inputs), reference.rows(targets), wanted, rate)
        weights = step(device.upload(inputs), device.upload(targets), weights, rate)
    expect_equal(len(weights), len(initial), "number of weights")
    for layer, (weight, start, end) in enumerate(zip(weights, initial, wanted)):
        # The changes are compared: beside the weights themselves, a wrong gradient would be lost.
        what = f"change of layer {layer} after step {steps} in {precision}"
        got = [after - before for after, before in zip(fetch(weight, device, what).values(), start.values())]
        changes = [after - before for after, before in zip(reference.flat(end), start.values())]
        stored = steps * FLOAT32.epsilon  # each step rounds a weight near 1
        expect_close(got, changes, tolerance(device.name, precision, changes, 48) + stored, what)


@check("arrays")
def numpy_round_trip(device: Arrays) -> None:
    """An array goes from NumPy to the device and back unchanged, which needs the two to share an ABI."""
    if not has_code("numpy", namespaces=False):
        raise Skip("NumPy is not installed")
    numpy = importlib.import_module("numpy")
    array = Array.seeded(FLOAT32, (3, 5), "numpy")
    tensor = device.from_numpy(numpy.array(array.values(), dtype=numpy.float32).reshape(array.shape))
    expect_same_bits(fetch(tensor, device, "the tensor"), array, "the tensor from NumPy")
    returned = device.to_numpy(tensor)
    expect_equal(str(returned.dtype), "float32", "type of the array")
    expect_same_bits(Array(FLOAT32, returned.shape, returned.tobytes()), array, "the array from the tensor")


@check("operators", per="backend")
def subnormals(backend: Backend) -> None:
    """Nothing that the framework loaded has made the main thread flush subnormal numbers to zero."""
    expect_subnormals()


@check("torch-tensors")
def torchvision(device: Device) -> None:
    """torchvision's compiled non-maximum suppression drops the overlapping box and sorts the rest."""
    operations = _companion("torchvision", "ops")
    boxes = Array.of_values(FLOAT32, (4, 4), [0, 0, 9, 9, 1, 1, 10, 10, 20, 20, 29, 29, 40, 0, 49, 9])
    scores = Array.of_values(FLOAT32, (4,), [0.5, 0.75, 0.25, 1.0])
    kept = operations.nms(device.upload(boxes), device.upload(scores), 0.5)
    expect_placed(kept, device, "the result of nms")
    expect_equal(kept.tolist(), [3, 1, 2], "boxes kept by torchvision.ops.nms")


@check("torch-tensors")
def torchaudio(device: Device) -> None:
    """torchaudio's compiled recursive filter follows y[n] = x[n] + y[n-1] / 2."""
    functional = _companion("torchaudio", "functional")
    signal = Array.seeded(FLOAT32, (16,), "signal")
    feedback, forward = (device.upload(Array.of_values(FLOAT32, (2,), taps)) for taps in ([1, -0.5], [1, 0]))
    filtered = functional.lfilter(device.upload(signal), feedback, forward, clamp=False)
    wanted = list(itertools.accumulate(signal.values(), lambda previous, sample: sample + previous / 2))
    _expect_result(device, filtered, (16,), [wanted], FLOAT32, "torchaudio lfilter", terms=16)


def _companion(package: str, module: str) -> ModuleType:
    if not has_code(package, namespaces=False):
        raise Skip(f"{package} is not installed")
    return importlib.import_module(f"{package}.{module}")


def _expect_result(
    device: Device,
    tensor: Tensor,
    shape: tuple[int, ...],
    wanted: reference.Matrix,
    dtype: DType,
    operation: str,
    terms: int,
) -> None:
    what = f"{dtype} {operation}"
    got, values = fetch(tensor, device, f"the result of {what}"), reference.flat(wanted)
    expect_equal(got.dtype, dtype, f"type of {what}")
    expect_equal(got.shape, shape, f"shape of {what}")
    expect_close(got.values(), values, tolerance(device.name, dtype, values, terms), what)

"""Hold our kernels and a framework's against each other, on the framework's own memory.

Both run in the device's primary context, in the framework's process, on the driver that it has mapped.
"""

from __future__ import annotations

from typing import Callable, Iterator

from gpu_validate_suites.backends.arrays import DType
from gpu_validate_suites.backends.base import Device, Tensor
from gpu_validate_suites.backends.capabilities import PREDICATES, Scans
from gpu_validate_suites.backends.native import floats
from gpu_validate_suites.backends.native.buffers import Buffer
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.hiprtc import CompileError
from gpu_validate_suites.backends.native.libraries import LoadError
from gpu_validate_suites.backends.native.startup import context_behind
from gpu_validate_suites.backends.verify import expect_equal
from gpu_validate_suites.contract.drivers import NO_JIT
from gpu_validate_suites.contract.outcomes import DriverError, Skip

SIZE = 65_543  # several blocks, and a tail

AddressOf = Callable[[Tensor], int]


def _data_ptr(tensor: Tensor) -> int:
    return int(tensor.data_ptr())


def our_fill_seen_by(device: Scans, dtype: DType, address_of: AddressOf = _data_ptr) -> None:
    """Our kernels write into a tensor of the framework's, which must find what they wrote."""
    context = _context_of(device)
    for index, bits, classes in _cases(dtype):
        # The NaN is for us to overwrite.
        tensor = device.with_bits(device.finite_values(SIZE, dtype), 1, dtype.quiet_nan)
        device.wait()
        data = Buffer(address_of(tensor), SIZE * dtype.itemsize)
        floats.fill_finite(context, data, dtype)
        floats.fill(context, data.part(index * dtype.itemsize, dtype.itemsize), dtype, bits)
        context.wait()
        for predicate in PREDICATES:
            what = f"{predicate} of {_describe(device, dtype, classes)} that our kernel wrote"
            expect_equal(
                device.answer(device.scan(predicate, tensor)), floats.holds(predicate, classes), what
            )


def fill_seen_by_us(device: Scans, dtype: DType, address_of: AddressOf = _data_ptr) -> None:
    """The framework writes a tensor, and our kernels must find what it wrote."""
    context = _context_of(device)
    for index, bits, classes in _cases(dtype):
        tensor = device.with_bits(device.finite_values(SIZE, dtype), index, bits)
        device.wait()
        found = floats.Scan(context, Buffer(address_of(tensor), SIZE * dtype.itemsize), dtype).classes()
        what = f"our scan of {_describe(device, dtype, classes)} that {device.backend.name} wrote"
        expect_equal(floats.CLASSES[found], floats.CLASSES[classes], what)
    context.wait()


def _cases(dtype: DType) -> Iterator[tuple[int, int, int]]:
    yield 0, dtype.infinity - 1, 0
    yield SIZE - 1, dtype.quiet_nan, floats.HAS_NAN
    yield SIZE // 2, dtype.sign | dtype.infinity, floats.HAS_INF


def _describe(device: Device, dtype: DType, classes: int) -> str:
    return f"a {dtype} tensor on {device} with {floats.CLASSES[classes]}"


def _context_of(device: Device) -> Context:
    try:
        context = context_behind(device.name)
        context.load_kernels()
    except (LoadError, CompileError, DriverError) as error:  # the native back end's own checks report it
        if isinstance(error, DriverError) and error.code not in NO_JIT:
            raise
        raise Skip(f"the native kernels cannot be loaded: {error}") from None
    return context

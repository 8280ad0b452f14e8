"""The native back end's devices, on top of the driver's contexts."""

from __future__ import annotations

import ctypes
import math
from contextlib import ExitStack
from typing import NamedTuple, NoReturn, Sequence

from gpu_validate_suites.backends.arrays import FLOAT32, Array, DType
from gpu_validate_suites.backends.capabilities import Copies, PinnedCopies, Predicate, Scans, Scatters
from gpu_validate_suites.backends.native import floats
from gpu_validate_suites.backends.native.buffers import POISON, Buffer, HostBuffer, common_size
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.contract.outcomes import Skip


class Tensor(NamedTuple):
    context: Context | None  # None on the host
    buffer: Buffer
    dtype: DType
    shape: tuple[int, ...]


class Scanned(NamedTuple):
    predicate: Predicate
    scan: floats.Scan


class Host(Copies):
    """Ordinary memory. It holds and copies: the kernels are for GPUs."""

    name = "cpu"

    def __init__(self, backend: Scatters) -> None:
        self.backend = backend

    def upload(self, array: Array) -> Tensor:
        return Tensor(None, HostBuffer(array.data), array.dtype, array.shape)

    def receive(self, tensor: Tensor) -> Tensor:
        blank = HostBuffer(bytes([POISON]) * tensor.buffer.size)
        return self.overwrite(tensor._replace(context=None, buffer=blank), tensor)

    def overwrite(self, destination: Tensor, source: Tensor) -> Tensor:
        if source.context:
            source.context.copy_out(destination.buffer, source.buffer)
            source.context.wait()
        else:
            size = common_size(destination.buffer, source.buffer)
            ctypes.memmove(destination.buffer.address, source.buffer.address, size)
        return destination

    def wait(self) -> None:
        """Nothing is ever queued here."""

    def add(self, left: Tensor, right: Tensor) -> NoReturn:
        raise Skip("the native back end computes only on GPUs")


class Gpu(Copies, PinnedCopies, Scans):
    def __init__(self, backend: Scatters, context: Context) -> None:
        self.backend = backend
        self.context = context
        self.name = context.name

    def _new(self, dtype: DType, shape: tuple[int, ...]) -> Tensor:
        return Tensor(self.context, self.context.allocate(math.prod(shape) * dtype.itemsize), dtype, shape)

    def upload(self, array: Array) -> Tensor:
        return self.receive(self.backend.host.upload(array))

    def receive(self, tensor: Tensor) -> Tensor:
        return self.overwrite(self._new(tensor.dtype, tensor.shape), tensor)

    def overwrite(self, destination: Tensor, source: Tensor) -> Tensor:
        if source.context is self.context:
            self.context.copy_within(destination.buffer, source.buffer)
        elif source.context:
            self.context.wait()
            source.context.copy_to_peer(self.context, destination.buffer, source.buffer)
            source.context.wait()
        else:
            self.context.copy_in(destination.buffer, source.buffer)
            self.context.wait()  # the caller may drop or change the source
        return destination

    def pinned_round_trip(self, array: Array) -> Array:
        size = len(array.data)
        outbound, inbound = self.context.allocate_pinned(size), self.context.allocate_pinned(size)
        ctypes.memmove(outbound.address, array.data, size)
        on_device = self.context.allocate(size)
        self.context.copy_in(on_device, outbound)
        self.context.copy_out(inbound, on_device)
        self.context.wait()
        return array._replace(data=inbound.content())

    def wait(self) -> None:
        self.context.wait()

    def add(self, left: Tensor, right: Tensor) -> Tensor:
        count = common_size(left.buffer, right.buffer) // FLOAT32.itemsize
        total = self._new(FLOAT32, left.shape)
        operands = (left.buffer.address, right.buffer.address)
        self.context.launch("add_float32", count, *operands, count, total.buffer.address)
        return total

    def finite_values(self, size: int, dtype: DType) -> Tensor:
        tensor = self._new(dtype, (size,))
        floats.fill_finite(self.context, tensor.buffer, dtype)
        return tensor

    def with_bits(self, tensor: Tensor, index: int, bits: int) -> Tensor:
        element = tensor.buffer.part(index * tensor.dtype.itemsize, tensor.dtype.itemsize)
        floats.fill(self.context, element, tensor.dtype, bits)
        return tensor

    def scan(self, predicate: Predicate, tensor: Tensor) -> Scanned:
        return Scanned(predicate, floats.Scan(self.context, tensor.buffer, tensor.dtype))

    def answer(self, scanned: Scanned) -> bool:
        return floats.holds(scanned.predicate, scanned.scan.classes())

    def mask(self, predicate: Predicate, tensor: Tensor) -> bytes:
        return floats.mask(self.context, predicate, tensor.buffer, tensor.dtype)


class NativeBackend(Scatters):
    name = "native"
    accelerators: Sequence[Gpu]

    def __init__(self, contexts: Sequence[Context]) -> None:
        self.host = Host(self)
        self.accelerators = [Gpu(self, context) for context in contexts]

    @property
    def devices(self) -> Sequence[Gpu]:
        return self.accelerators

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, (Tensor, Scanned))

    def download(self, tensor: Tensor) -> Array:
        data = tensor.context.read(tensor.buffer) if tensor.context else tensor.buffer.content()
        return Array(tensor.dtype, tensor.shape, data)

    def place_of(self, tensor: Tensor | Scanned) -> str:
        if isinstance(tensor, Scanned):
            return _place(tensor.scan.context, tensor.scan.findings)
        return _place(tensor.context, tensor.buffer) if tensor.context else self.host.name

    def host_address(self, tensor: Tensor) -> int:
        return tensor.buffer.address

    def split(self, tensor: Tensor, devices: Sequence[Copies], rows: Sequence[int]) -> Sequence[Tensor]:
        row_size = math.prod(tensor.shape[1:]) * tensor.dtype.itemsize
        parts, offset = [], 0
        for device, count in zip(devices, rows):
            piece = tensor.buffer.part(offset, count * row_size)
            parts.append(device.receive(tensor._replace(buffer=piece, shape=(count, *tensor.shape[1:]))))
            offset += piece.size
        return parts

    def gather(self, parts: Sequence[Tensor]) -> Tensor:
        shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
        joined = HostBuffer(b"".join(self.download(part).data for part in parts))
        return Tensor(None, joined, parts[0].dtype, shape)

    def close(self) -> None:
        with ExitStack() as stack:  # one device's error does not keep the others open
            for gpu in self.accelerators:
                stack.callback(gpu.context.close)


def _place(context: Context, buffer: Buffer) -> str:
    return f"{context.driver.accelerator}:{context.owner_of(buffer.address)}"

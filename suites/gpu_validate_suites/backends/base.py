"""The interface that every check is written against.

Each back end's module has `load(accelerator: str | None, publish: Publish) -> Backend`. `accelerator` is the
kind of device to reach (cuda, rocm, mps, xpu, mlu), `cpu` for none, or None where no hardware may be touched.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Literal, Sequence

from gpu_validate_suites.backends.arrays import Array, DType

Tensor = Any  # whatever the back end keeps on a device; checks only hand it back
Predicate = Literal["contains_nan", "contains_inf", "is_finite"]
PREDICATES: tuple[Predicate, ...] = ("contains_nan", "contains_inf", "is_finite")


class Device(ABC):
    """One device as one back end drives it. Work may be queued; reading a result waits for it."""

    name: str  # cpu, cuda:0, rocm:0, mps:0: the same under every back end
    backend: Backend

    def __str__(self) -> str:
        return self.name

    def require(self, dtype: DType) -> None:  # noqa: B027
        """Raise Skip if this device has no such type."""

    @abstractmethod
    def upload(self, array: Array) -> Tensor:
        """Put `array` on this device, bit for bit."""

    @abstractmethod
    def receive(self, tensor: Tensor) -> Tensor:
        """Copy a tensor from any device, this one included, into new memory on this one."""

    @abstractmethod
    def overwrite(self, destination: Tensor, source: Tensor) -> Tensor:
        """Copy `source`, from any device, over `destination` on this one, and return the result."""

    @abstractmethod
    def pinned_round_trip(self, array: Array) -> Array:
        """Copy from pinned memory to this device and back without blocking, then wait once."""

    @abstractmethod
    def wait(self) -> None:
        """Block until all queued work is done."""

    @abstractmethod
    def add(self, left: Tensor, right: Tensor) -> Tensor:
        """The element-wise sum of two float32 tensors: the least that proves a device computes."""

    @abstractmethod
    def finite_values(self, size: int, dtype: DType) -> Tensor:
        """A vector of finite values, written on this device."""

    @abstractmethod
    def with_bits(self, tensor: Tensor, index: int, bits: int) -> Tensor:
        """Set one element, on this device and without waiting. `tensor` itself may change."""

    @abstractmethod
    def scan(self, predicate: Predicate, tensor: Tensor) -> Tensor:
        """Queue a reduction over `tensor`. The answer stays on this device."""

    @abstractmethod
    def answer(self, scanned: Tensor) -> bool:
        """Copy the answer of a `scan` to the host."""

    @abstractmethod
    def mask(self, predicate: Predicate, tensor: Tensor) -> bytes:
        """The predicate of each element alone, one byte each: 1 or 0."""


class Backend(ABC):
    """A framework or a bare driver, loaded, with the devices that it reaches."""

    name: str  # torch, tensorflow or native
    host: Device  # host memory, named cpu. Under `native` it only holds and copies.
    accelerators: Sequence[Device]
    gpus_wanted = True  # False for a GPU build in a target that is to compute on something else

    @property
    def devices(self) -> Sequence[Device]:
        """The devices that checks run on."""
        return [self.host, *self.accelerators]

    @abstractmethod
    def is_tensor(self, value: object) -> bool: ...

    @abstractmethod
    def download(self, tensor: Tensor) -> Array: ...

    @abstractmethod
    def place_of(self, tensor: Tensor) -> str:
        """The name of the device that holds `tensor`, as the framework or driver itself reports it."""

    @abstractmethod
    def host_address(self, tensor: Tensor) -> int:
        """Where a tensor in host memory starts: the proof that a copy is no alias."""

    @abstractmethod
    def split(self, tensor: Tensor, devices: Sequence[Device], rows: Sequence[int]) -> Sequence[Tensor]:
        """Cut a host tensor along its first axis and give each device its number of rows."""

    @abstractmethod
    def gather(self, parts: Sequence[Tensor]) -> Tensor:
        """Join tensors from any devices along their first axis, on the host."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the end of the process should not be left to."""

"""What every back end has: enough to put values on a device, add them and read them back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Sequence

from gpu_validate_suites.backends.arrays import Array, DType

Tensor = Any  # whatever the back end keeps on a device; checks only hand it back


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
    def wait(self) -> None:
        """Block until all queued work is done."""

    @abstractmethod
    def add(self, left: Tensor, right: Tensor) -> Tensor:
        """The element-wise sum of two float32 tensors: the least that proves a device computes."""


class Backend(ABC):
    """A framework or a bare driver, loaded, with the devices that it reaches."""

    name: str  # a key of `contract.frameworks.BACKENDS`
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

    def close(self) -> None:  # noqa: B027
        """Release whatever the end of the process should not be left to."""

"""What torch and TensorFlow can do beyond the bare driver, and what they say of themselves."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Sequence, TypedDict

from gpu_validate_suites.backends.arrays import DType
from gpu_validate_suites.backends.base import Device, Tensor
from gpu_validate_suites.contract.outcomes import Skip


class GpuFacts(TypedDict, total=False):
    name: str  # cuda:0
    model: str
    arch: str | None  # sm_90, gfx942
    memory: int | None


class FrameworkFacts(TypedDict, total=False):
    version: str
    path: str
    vendor: str | None  # of the build: cuda or rocm, or None for a CPU build
    cuda: str | None
    cudnn: str | None
    nccl: str | None
    rocm: str | None
    archs: list[str]  # sm_90, compute_120, gfx942
    ptx: str | None  # the version of the PTX language, where it is known and may be older than `cuda`'s
    # The code of what is built apart from the framework, where it could be read.
    torchvision_archs: list[str]
    torchaudio_archs: list[str]
    rocblas_archs: list[str]
    build: dict[str, object]  # the rest of what it was built with; no rule reads it
    devices: list[GpuFacts]  # of the target's accelerator; absent until they have been listed
    why_no_devices: str  # the framework's own words
    other_accelerators: dict[str, int]


class FrameworkDevice(Device):
    """`mixed_precision` is the type that a training step multiplies in."""

    mixed_precision: DType

    def require_arithmetic(self, dtype: DType) -> None:
        """Raise Skip if this device can hold the type, and not compute in it."""
        self.require(dtype)

    @abstractmethod
    def transposed(self, matrix: Tensor) -> Tensor:
        """A view that is not contiguous, where the framework has those."""

    @abstractmethod
    def matmul(self, left: Tensor, right: Tensor) -> Tensor: ...

    @abstractmethod
    def convolve(self, images: Tensor, filters: Tensor) -> Tensor:
        """Unpadded cross-correlation of NHWC images with HWIO filters, giving NHWC."""

    @abstractmethod
    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Scaled dot-product attention over (batch, head, position, feature)."""

    @abstractmethod
    def train(
        self, inputs: Tensor, targets: Tensor, weights: Sequence[Tensor], rate: float
    ) -> Sequence[Tensor]:
        """One step of gradient descent on the mean squared error of `tanh(inputs @ w0) @ w1`."""

    @abstractmethod
    def gated(self, left: Tensor, right: Tensor, compiled: bool) -> Tensor:
        """`tanh(left @ right) * 2 + 1`, eagerly or through the framework's compiler."""

    @abstractmethod
    def from_numpy(self, values: Any) -> Tensor: ...

    @abstractmethod
    def to_numpy(self, tensor: Tensor) -> Any: ...


def require_bfloat16_units(arch: str | None) -> None:
    if arch and arch.startswith("sm_") and int(arch[3:]) < 80:
        raise Skip(f"{arch} has no bfloat16 arithmetic")

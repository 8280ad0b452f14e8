"""What a back end may offer beyond `base`. It declares its share in `contract/frameworks.py`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Callable, Literal, Mapping, NamedTuple, Sequence

from gpu_validate_suites.backends.arrays import FLOAT32, Array, DType
from gpu_validate_suites.backends.base import Backend, Device, Tensor
from gpu_validate_suites.contract.frameworks import Capability
from gpu_validate_suites.contract.outcomes import Skip

if TYPE_CHECKING:
    from gpu_validate_suites.contract.facts.backends import FrameworkFacts
    from gpu_validate_suites.probes.libraries.dlopen import Opener

Predicate = Literal["contains_nan", "contains_inf", "is_finite"]
PREDICATES: tuple[Predicate, ...] = ("contains_nan", "contains_inf", "is_finite")


class Load(ABC):
    """A burn-in's work."""

    @abstractmethod
    def run(self, rounds: int, meanwhile: Callable[[], object]) -> float:
        """Run and verify this many rounds. Calls `meanwhile` while the GPU is busy; returns FLOP/s."""

    @abstractmethod
    def fingerprint(self) -> int:
        """A checksum of the products of fixed operands. GPUs of one model must agree on it."""


class Copies(Device):
    backend: Scatters

    @abstractmethod
    def receive(self, tensor: Tensor) -> Tensor:
        """Copy a tensor from any device, this one included, into new memory on this one."""

    @abstractmethod
    def overwrite(self, destination: Tensor, source: Tensor) -> Tensor:
        """Copy `source`, from any device, over `destination` on this one, and return the result."""


class Scatters(Backend):
    """A back end whose devices copy."""

    host: Copies
    accelerators: Sequence[Copies]

    @abstractmethod
    def host_address(self, tensor: Tensor) -> int:
        """Where a tensor in host memory starts: the proof that a copy is no alias."""

    @abstractmethod
    def split(self, tensor: Tensor, devices: Sequence[Copies], rows: Sequence[int]) -> Sequence[Tensor]:
        """Cut a host tensor along its first axis and give each device its number of rows."""

    @abstractmethod
    def gather(self, parts: Sequence[Tensor]) -> Tensor:
        """Join tensors from any devices along their first axis, on the host."""


class PinnedCopies(Device):
    @abstractmethod
    def pinned_round_trip(self, array: Array) -> Array:
        """Copy from pinned memory to this device and back without blocking, then wait once."""


class Scans(Device):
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


class Arrays(Copies):
    """An array library has views, and works with NumPy."""

    @abstractmethod
    def transposed(self, matrix: Tensor) -> Tensor:
        """A view that is not contiguous, where the framework has those."""

    @abstractmethod
    def from_numpy(self, values: Any) -> Tensor: ...

    @abstractmethod
    def to_numpy(self, tensor: Tensor) -> Any: ...


class Operators(Device):
    def require_arithmetic(self, dtype: DType) -> None:
        """Raise Skip if this device cannot compute in the type, even though it may hold it."""
        self.require(dtype)

    @abstractmethod
    def matmul(self, left: Tensor, right: Tensor) -> Tensor: ...

    @abstractmethod
    def convolve(self, images: Tensor, filters: Tensor) -> Tensor:
        """Unpadded cross-correlation of NHWC images with HWIO filters, giving NHWC."""

    @abstractmethod
    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Scaled dot-product attention over (batch, head, position, feature)."""


def require_bfloat16_units(arch: str | None) -> None:
    if arch and arch.startswith("sm_") and int(arch[3:]) < 80:
        raise Skip(f"{arch} has no bfloat16 arithmetic")


class Training(Device):
    mixed_precision: DType  # the type that a step multiplies in

    @abstractmethod
    def train(
        self, inputs: Tensor, targets: Tensor, weights: Sequence[Tensor], rate: float
    ) -> Sequence[Tensor]:
        """One step of gradient descent on the mean squared error of `tanh(inputs @ w0) @ w1`."""


class Models(Device):
    def model_precision(self) -> DType:
        """The type that the user's settings make a model's loss in. Raises Skip if they allow no training."""
        return FLOAT32

    @abstractmethod
    def fit(
        self, inputs: Tensor, targets: Tensor, weights: Sequence[Tensor], rate: float
    ) -> Sequence[Tensor]:
        """The step of `Training`, with the framework's own layers, loss and SGD optimizer."""


class Compiler(Device):
    @abstractmethod
    def gated(self, left: Tensor, right: Tensor, compiled: bool) -> Tensor:
        """`tanh(left @ right) * 2 + 1`, eagerly or through the framework's compiler."""


class Products(Device):
    @abstractmethod
    def products(self, side: int) -> Load:
        """16-bit products of square matrices, in at most 32 bytes for each element of one."""


class Outcome(NamedTuple):
    """Of one collective on one rank."""

    wrong: str | None
    bus_bandwidth: float  # GB/s, as nccl-tests defines it


class Collectives(Backend):
    @abstractmethod
    def collectives(self, devices: tuple[str, ...]) -> Sequence[Mapping[str, Outcome]]:
        """For each device as a rank: how all_reduce, all_gather and broadcast went."""


class Rendezvous(Backend):
    @abstractmethod
    def through_store(self, value: bytes) -> bytes:
        """Pass a value from one client to another, through the store at which a job's ranks meet."""


class GpuLibraries(Backend):
    @abstractmethod
    def open_libraries(self, opener: Opener) -> FrameworkFacts:
        """Open what a GPU build loads only on first use. Returns what that shows of the build."""

    @abstractmethod
    def cudnn_required(self) -> str | None:
        """The version of cuDNN that it was built for. Raises Skip if it would accept any."""


class Plugins(Backend):
    """A framework that finds its GPU back end at run time, and stays on the CPU if that does not start."""

    @abstractmethod
    def expect_gpu_chosen(self) -> None:
        """Raise Failed if the user's settings keep a job off the GPU."""

    @abstractmethod
    def expect_plugin(self) -> None:
        """Raise unless the plug-in is whole, fits the framework and loads."""

    @abstractmethod
    def expect_accepted_versions(self) -> None:
        """Raise Failed if the plug-in refuses the vendor's libraries that are loaded."""


class Xla(Backend):
    @abstractmethod
    def libdevice_candidates(self) -> list[str]:
        """Where XLA looks for libdevice, in its order. Raises Skip if this build needs none."""


# The others promise concrete types: torch's tensors, or the native back end's `Gpu`.
INTERFACES: dict[Capability, type[Device | Backend]] = {
    "arrays": Arrays,
    "collectives": Collectives,
    "compiler": Compiler,
    "copies": Copies,
    "gpu-libraries": GpuLibraries,
    "models": Models,
    "operators": Operators,
    "pinned-copies": PinnedCopies,
    "plugins": Plugins,
    "products": Products,
    "rendezvous": Rendezvous,
    "scans": Scans,
    "training": Training,
    "xla": Xla,
}

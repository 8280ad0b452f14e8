"""One device under torch."""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
from typing import Any, Iterator, Sequence

import torch

from gpu_validate_suites.backends.arrays import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Array, DType
from gpu_validate_suites.backends.base import Device, Tensor
from gpu_validate_suites.backends.capabilities import (
    Arrays,
    Compiler,
    Load,
    Models,
    Operators,
    PinnedCopies,
    Predicate,
    Products,
    Scans,
    Scatters,
    Training,
    require_bfloat16_units,
)
from gpu_validate_suites.contract.outcomes import Skip

_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_ELEMENT_TESTS = {"contains_nan": "isnan", "contains_inf": "isinf", "is_finite": "isfinite"}


class TorchDevice(Arrays, Compiler, Models, Operators, PinnedCopies, Products, Scans, Training):
    def __init__(self, backend: Scatters, name: str, arch: str | None) -> None:
        self.backend = backend
        self.name = name
        self.place = torch.device(name.replace("rocm", "cuda"))
        self.mixed_precision = FLOAT16 if self.place.type in ("cuda", "xpu", "mlu") else FLOAT32
        self._arch = arch

    @staticmethod
    def of(device: Device) -> TorchDevice:
        assert isinstance(device, TorchDevice)
        return device

    def require(self, dtype: DType) -> None:
        kind = self.place.type
        if dtype == FLOAT64 and (
            kind in ("mps", "mlu")
            or (kind == "xpu" and not torch.xpu.get_device_properties(self.place).has_fp64)
        ):
            raise Skip(f"{self} has no float64")

    def require_arithmetic(self, dtype: DType) -> None:
        self.require(dtype)
        if dtype == BFLOAT16:
            require_bfloat16_units(self._arch)

    def upload(self, array: Array) -> Tensor:
        return _on_host(array).to(self.place)

    def receive(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.place, copy=True)

    def overwrite(self, destination: Tensor, source: Tensor) -> Tensor:
        return destination.copy_(source)

    def pinned_round_trip(self, array: Array) -> Array:
        source = _on_host(array)
        returned = torch.zeros_like(source)
        if self.place.type in ("cuda", "xpu", "mlu"):
            source, returned = source.pin_memory(), returned.pin_memory()
        returned.copy_(source.to(self.place, non_blocking=True, copy=True), non_blocking=True)
        self.wait()
        return self.backend.download(returned)

    def wait(self) -> None:
        if self.place.type == "mps":
            torch.mps.synchronize()
        elif self.place.type != "cpu":
            getattr(torch, self.place.type).synchronize(self.place)

    def add(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.add(left, right)

    def finite_values(self, size: int, dtype: DType) -> Tensor:
        return torch.linspace(-1000, 1000, size, dtype=torch.float32, device=self.place).to(_type(dtype))

    def with_bits(self, tensor: Tensor, index: int, bits: int) -> Tensor:
        width = tensor.element_size()
        signed = int.from_bytes(bits.to_bytes(width, sys.byteorder), sys.byteorder, signed=True)
        tensor.view(_INTEGERS[width]).narrow(0, index, 1).fill_(signed)
        return tensor

    def scan(self, predicate: Predicate, tensor: Tensor) -> Tensor:
        elements = getattr(torch, _ELEMENT_TESTS[predicate])(tensor)
        return elements.all() if predicate == "is_finite" else elements.any()

    def answer(self, scanned: Tensor) -> bool:
        return bool(scanned.item())

    def mask(self, predicate: Predicate, tensor: Tensor) -> bytes:
        return bytes(getattr(torch, _ELEMENT_TESTS[predicate])(tensor).tolist())

    def transposed(self, matrix: Tensor) -> Tensor:
        return matrix.t()

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        with _where_implemented():
            return torch.matmul(left, right)

    def convolve(self, images: Tensor, filters: Tensor) -> Tensor:
        images, filters = images.permute(0, 3, 1, 2).contiguous(), filters.permute(3, 2, 0, 1).contiguous()
        with _where_implemented():
            return torch.nn.functional.conv2d(images, filters).permute(0, 2, 3, 1)

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if not hasattr(torch.nn.functional, "scaled_dot_product_attention"):
            raise Skip("torch has had an attention operation since 2.0")
        # torch chooses a kernel for the current GPU, wherever the tensors are.
        current = torch.cuda.device(self.place) if self.place.type == "cuda" else contextlib.nullcontext()
        with current, _where_implemented():
            return torch.nn.functional.scaled_dot_product_attention(query, key, value)

    def train(
        self, inputs: Tensor, targets: Tensor, weights: Sequence[Tensor], rate: float
    ) -> Sequence[Tensor]:
        first, second = (weight.detach().requires_grad_() for weight in weights)
        mixed = self.mixed_precision != FLOAT32
        with (
            torch.autocast(self.place.type, _type(self.mixed_precision))
            if mixed
            else contextlib.nullcontext()
        ):
            outputs = torch.tanh(inputs @ first) @ second
        ((outputs.float() - targets) ** 2).mean().backward()
        return [weight.detach() - rate * weight.grad for weight in (first, second)]

    def fit(
        self, inputs: Tensor, targets: Tensor, weights: Sequence[Tensor], rate: float
    ) -> Sequence[Tensor]:
        first, second = (torch.nn.Linear(*weight.shape, bias=False) for weight in weights)
        model = torch.nn.Sequential(first, torch.nn.Tanh(), second).to(self.place, torch.float32)
        model.load_state_dict({"0.weight": weights[0].t(), "2.weight": weights[1].t()})
        optimizer = torch.optim.SGD(model.parameters(), lr=rate)
        torch.nn.MSELoss()(model(inputs), targets).backward()
        optimizer.step()
        return [layer.weight.detach().t() for layer in (first, second)]

    def gated(self, left: Tensor, right: Tensor, compiled: bool) -> Tensor:
        if not compiled:
            return _gated(left, right)
        if not hasattr(torch, "compile"):
            raise Skip("torch has had a compiler since 2.0")
        # Each device is a new compilation, and torch allows a function only eight. 2.0 has no torch.compiler.
        importlib.import_module("torch._dynamo").reset()
        return torch.compile(_gated, fullgraph=True)(left, right)

    def products(self, side: int) -> Load:
        from gpu_validate_suites.backends.torch.product import TorchProduct

        return TorchProduct(self, self.place, side)

    def from_numpy(self, values: Any) -> Tensor:
        return torch.from_numpy(values).to(self.place)

    def to_numpy(self, tensor: Tensor) -> Any:
        return tensor.cpu().numpy()


def _gated(left: Tensor, right: Tensor) -> Tensor:
    return torch.tanh(left @ right) * 2 + 1


def _type(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


def _on_host(array: Array) -> Tensor:
    if not array.data:
        return torch.empty(array.shape, dtype=_type(array.dtype))
    return torch.frombuffer(bytearray(array.data), dtype=_type(array.dtype)).reshape(array.shape)


@contextlib.contextmanager
def _where_implemented() -> Iterator[None]:
    """Turn "not implemented" into Skip: older releases lack some 16-bit operations by design."""
    try:
        yield
    except RuntimeError as error:
        if re.search(r"not implemented for '(Half|BFloat16)'", str(error)):
            raise Skip(f"torch {torch.__version__}: {error}") from None
        raise

"""A burn-in's load through torch: 16-bit matrix products, which must come out the same every time."""

from __future__ import annotations

import binascii
import itertools
import math
import time
from typing import Any, Callable

import torch

from gpu_validate_suites.backends.arrays import BFLOAT16, FLOAT16
from gpu_validate_suites.backends.base import Tensor
from gpu_validate_suites.backends.capabilities import Load, Operators
from gpu_validate_suites.contract.outcomes import Mismatch, Skip

NOISE = 1_048_573  # elements


class TorchProduct(Load):
    def __init__(self, device: Operators, place: Any, side: int) -> None:
        self._device = device
        try:
            device.require_arithmetic(BFLOAT16)
            self.dtype = BFLOAT16
        except Skip:
            self.dtype = FLOAT16
        if torch.version.hip:  # rocBLAS may otherwise add with atomics, in any order
            torch.use_deterministic_algorithms(True, warn_only=True)
        self._side = side
        self._left, self._right, self._forward, self._backward, self._latest = torch.empty(
            5, side, side, dtype=getattr(torch, self.dtype.name), device=place
        )
        # A faulty unit may be wrong for some values only. The products stay well within the type's range.
        reach = (1 << self.dtype.exponent_bits - 3) - 1
        self._scales = [1.0, 2.0**-reach, 2.0**reach]
        for scale in self._scales:
            self._refill(scale)
            self._check_against_float32(scale)
        self._turns = itertools.cycle(self._scales)

    def run(self, rounds: int, meanwhile: Callable[[], object]) -> float:
        """Repeat this many products of fresh operands. Returns the operations a second."""
        started, scale = time.perf_counter(), next(self._turns)
        self._refill(scale)
        # They take turns in one matrix, so a product that did not run leaves the other one's result.
        products = [(self._left, self._right, self._forward), (self._right, self._left, self._backward)]
        differs = [
            _differs(torch.matmul(left, right, out=self._latest), first)
            for left, right, first in itertools.islice(itertools.cycle(products), rounds)
        ]
        meanwhile()
        if wrong := int(torch.stack(differs).sum()):
            what = f"{wrong} of {rounds} {self.dtype} products on {self._device}"
            raise Mismatch(f"{what}, at scale {scale:.3g}, got other bits than the first", operation="matmul")
        return (rounds + len(products)) * 2 * self._side**3 / (time.perf_counter() - started)

    def fingerprint(self) -> int:
        # From the host, so that every GPU gets the same. Its length is prime, so that no two rows are alike.
        noise = torch.randn(NOISE, generator=torch.Generator().manual_seed(0)).to(self._left)
        count = self._left.numel()
        left, right = noise.repeat(2 * count // NOISE + 1)[: 2 * count].view(2, self._side, self._side)
        sums = []
        for scale in self._scales:
            self._left.copy_(left).mul_(scale)
            self._right.copy_(right).mul_(scale)
            self._multiply_first()
            sums += [int(each.view(torch.int64).sum()) for each in (self._forward, self._backward)]
        return binascii.crc32(repr(sums).encode())

    def _refill(self, scale: float) -> None:
        for operand in (self._left, self._right):
            operand.normal_(0, scale)
        self._multiply_first()

    def _multiply_first(self) -> None:
        torch.matmul(self._left, self._right, out=self._forward)
        torch.matmul(self._right, self._left, out=self._backward)

    def _check_against_float32(self, scale: float) -> None:
        """Compare with a float32 product: repeats would not show a fault that is always the same."""
        wanted = self._left.float() @ self._right.float()
        # The largest elements are 6 standard deviations, and a library may round partial sums too.
        tolerance = 16 * self.dtype.epsilon * math.sqrt(self._side) * scale**2
        error = float(wanted.sub_(self._forward).abs_().max())
        if not error <= tolerance:
            what = f"a {self.dtype} product on {self._device}"
            message = f"{what} is {error:.3g} away from the float32 one; {tolerance:.3g} is allowed"
            raise Mismatch(message, operation="matmul")


def _differs(got: Tensor, wanted: Tensor) -> Tensor:
    """Whether any bit differs. The answer stays on the device."""
    return (got.view(torch.int64) != wanted.view(torch.int64)).any()

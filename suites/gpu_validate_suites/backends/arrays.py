"""Floating-point types and host arrays in plain Python: the reference that no framework has a hand in."""

from __future__ import annotations

import math
import random
import struct
from typing import NamedTuple, Sequence


class DType(NamedTuple):
    """An IEEE 754 binary format. Its special values are given as bit patterns."""

    name: str
    exponent_bits: int
    mantissa_bits: int

    def __str__(self) -> str:
        return self.name

    @property
    def itemsize(self) -> int:
        return (1 + self.exponent_bits + self.mantissa_bits) // 8

    @property
    def epsilon(self) -> float:
        return 2.0**-self.mantissa_bits

    @property
    def sign(self) -> int:
        return 1 << (self.exponent_bits + self.mantissa_bits)

    @property
    def infinity(self) -> int:
        return ((1 << self.exponent_bits) - 1) << self.mantissa_bits

    @property
    def quiet_nan(self) -> int:
        return self.infinity | 1 << (self.mantissa_bits - 1)

    def is_nan(self, bits: int) -> bool:
        return bits & ~self.sign > self.infinity

    def is_inf(self, bits: int) -> bool:
        return bits & ~self.sign == self.infinity


FLOAT16 = DType("float16", 5, 10)
BFLOAT16 = DType("bfloat16", 8, 7)
FLOAT32 = DType("float32", 8, 23)
FLOAT64 = DType("float64", 11, 52)
FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
DTYPES = {dtype.name: dtype for dtype in FLOATS}

_UNSIGNED_CODES = {2: "H", 4: "I", 8: "Q"}
_FLOAT_CODES = {FLOAT16: "e", FLOAT32: "f", FLOAT64: "d"}


class Array(NamedTuple):
    """Row-major elements in host memory."""

    dtype: DType
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of_bits(cls, dtype: DType, bits: Sequence[int]) -> Array:
        return cls(dtype, (len(bits),), struct.pack(f"{len(bits)}{_UNSIGNED_CODES[dtype.itemsize]}", *bits))

    @classmethod
    def of_values(cls, dtype: DType, shape: tuple[int, ...], values: Sequence[float]) -> Array:
        if dtype == BFLOAT16:
            upper_halves = [bits >> 16 for bits in cls.of_values(FLOAT32, shape, values).bits()]
            return cls.of_bits(dtype, upper_halves)._replace(shape=shape)
        return cls(dtype, shape, struct.pack(f"{len(values)}{_FLOAT_CODES[dtype]}", *values))

    @classmethod
    def seeded(cls, dtype: DType, shape: tuple[int, ...], seed: object) -> Array:
        """Values of either sign in [1/8, 1], with full mantissas. The same seed gives the same ones."""
        generator = random.Random(repr(seed))
        draws = [generator.uniform(-0.875, 0.875) for _ in range(math.prod(shape))]
        return cls.of_values(dtype, shape, [draw + math.copysign(0.125, draw) for draw in draws])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def bits(self) -> tuple[int, ...]:
        return struct.unpack(f"{self.size}{_UNSIGNED_CODES[self.dtype.itemsize]}", self.data)

    def values(self) -> tuple[float, ...]:
        if self.dtype == BFLOAT16:
            return Array.of_bits(FLOAT32, [bits << 16 for bits in self.bits()]).values()
        return struct.unpack(f"{self.size}{_FLOAT_CODES[self.dtype]}", self.data)

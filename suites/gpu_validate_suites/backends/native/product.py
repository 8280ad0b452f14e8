"""A burn-in's load on the ordinary units: one float32 product, which must come out the same every time."""

from __future__ import annotations

import binascii
import math
from typing import Callable

from gpu_validate_suites.backends.arrays import FLOAT32, Array
from gpu_validate_suites.backends.capabilities import Load
from gpu_validate_suites.backends.native import floats, room
from gpu_validate_suites.backends.native.buffers import POISON, Buffer
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.kernels import BLOCK
from gpu_validate_suites.backends.native.patterns import Tally, scramble
from gpu_validate_suites.contract.outcomes import Mismatch

TILE = 128  # as in kernels.cu
MOST_TILES_ACROSS = 64
SEEDS = (1 << 40, 1 << 50)  # of the two operands; the same on every GPU
SAMPLES = 8  # elements that the host works out for itself


def side_for(context: Context, bytes_for_each_element: int) -> int:
    """The side of square matrices that fit in a quarter of the usable memory."""
    fits = math.isqrt(room.measure(context).usable // 4 // bytes_for_each_element) // TILE
    # A small GPU gets a small product: its watchdog would end a kernel that took seconds.
    wanted = max(2, context.facts["multiprocessors"] // 2)
    return TILE * max(1, min(wanted, fits, MOST_TILES_ACROSS))


class Product(Load):
    def __init__(self, context: Context) -> None:
        self._context = context
        self.side = side_for(context, 4 * FLOAT32.itemsize)
        self._operands = [self._operand(seed) for seed in SEEDS]
        self._first, self._latest = self._matrix(), self._matrix()
        self._turn = 0
        self._multiply(self._first)
        self._check_first()

    def run(self, rounds: int, meanwhile: Callable[[], object]) -> float:
        """Repeat the product this many times. Returns the operations a second."""
        tally = Tally(self._context)
        seconds = self._context.time(lambda: self.repeat(tally), rounds, meanwhile)
        if wrong := tally.wrong():
            what = f"a matrix product on {self._context.name} differs from the first"
            raise wrong.mismatch(what, operation="matmul")
        return rounds * 2 * self.side**3 / sum(seconds)

    def fingerprint(self) -> int:
        return binascii.crc32(self._context.read(self._first))

    def repeat(self, tally: Tally) -> None:
        """Queue the product again, and compare it with the first. That has no NaN, so a NaN differs."""
        self._context.set_bytes(self._latest, POISON)
        self._multiply(self._latest)
        tally.against(self._latest, self._first)

    def _matrix(self) -> Buffer:
        return self._context.allocate(self.side**2 * FLOAT32.itemsize)

    def _operand(self, seed: int) -> Buffer:
        matrix = self._matrix()
        self._context.launch("fill_operand", self.side**2, matrix.address, self.side**2, seed)
        return matrix

    def _multiply(self, out: Buffer) -> None:
        tiles = (self.side // TILE) ** 2
        self._turn = (self._turn + 1) % tiles
        left, right = (operand.address for operand in self._operands)
        self._context.launch("multiply", tiles * BLOCK, left, right, self.side, self._turn, out.address)

    def _check_first(self) -> None:
        what = f"a matrix product on {self._context.name}"
        if classes := floats.Scan(self._context, self._first, FLOAT32).classes():
            raise Mismatch(f"{what} holds {floats.CLASSES[classes]}", operation="matmul")
        tolerance = 32 * self.side * FLOAT32.epsilon  # some 60 standard deviations of the rounding error
        for sample in range(SAMPLES):
            index = scramble(sample) % self.side**2
            columns = map(self._column, SEEDS, divmod(index, self.side))
            wanted = math.fsum(a * b for a, b in zip(*columns))
            element = self._first.part(index * FLOAT32.itemsize, FLOAT32.itemsize)
            (got,) = Array(FLOAT32, (1,), self._context.read(element)).values()
            if not abs(got - wanted) <= tolerance:
                message = f"{what}, index {index}: got {got:.9g}, wanted {wanted:.9g} within {tolerance:.2g}"
                raise Mismatch(message, operation="matmul", index=index)

    def _column(self, seed: int, column: int) -> tuple[float, ...]:
        """What `fill_operand` wrote there."""
        indexes = range(column, self.side**2, self.side)
        return Array.of_bits(
            FLOAT32, [scramble(at + seed) & 0x807FFFFF | 0x3F800000 for at in indexes]
        ).values()

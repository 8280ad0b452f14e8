"""A burn-in's load on the tensor cores: float16 products that every warp must get alike, bit for bit."""

from __future__ import annotations

import binascii
import itertools
import random
import re
import struct
from collections import Counter
from typing import Callable

from gpu_validate_suites.backends.arrays import FLOAT16, FLOAT32, Array
from gpu_validate_suites.backends.capabilities import Load
from gpu_validate_suites.backends.native.buffers import POISON, HostBuffer
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.kernels import BLOCK
from gpu_validate_suites.contract.outcomes import Failed, Mismatch, Skip

KERNEL = "tensor_multiply"
SIDE, DEPTH = 4 * 16, 16 * 16  # of one product, in elements, as in tensor.cu
RESULTS_OF_A_THREAD = SIDE * SIDE // 32
WIDEST_WARP = struct.Struct("<64Q")  # its totals; two narrow warps take as much

# A faulty unit may be wrong for some values only. These are float16's stored exponents; 0 is subnormal.
SCALES = {"ordinary": range(13, 17), "tiny": range(4), "huge": range(27, 31), "mixed": range(31)}

_AMD_WITH_MATRIX_UNITS = re.compile(r"gfx(908|90a|94\d|950|11\d\d|120\d)")
_TRY_ANOTHER = (
    "Try another GPU of this model. If it passes, replace this one; if not, report a bug in gpu-validate."
)


class Inconclusive(Failed):
    """Every multiprocessor is wrong alike, which may be the kernel's fault and not the GPU's."""

    kind = "nothing"


def is_supported(arch: str) -> bool:
    return int(arch[3:]) >= 75 if arch.startswith("sm_") else bool(_AMD_WITH_MATRIX_UNITS.fullmatch(arch))


class TensorProduct(Load):
    def __init__(self, context: Context) -> None:
        if not is_supported(context.facts["arch"]):
            raise Skip(f"there is no built-in kernel for {context.facts['arch']}")
        self._context = context
        self._what = f"the tensor cores of {context.name}"
        self._threads = context.resident_threads(KERNEL)
        self._warps = self._threads // context.driver.attribute("warp", context.device)
        self._operands = context.allocate(2 * SIDE * DEPTH * FLOAT16.itemsize)
        self._totals = context.allocate(8 * self._threads)
        self._scales = itertools.cycle(SCALES)
        self._check_a_known_product()

    def run(self, rounds: int, meanwhile: Callable[[], object]) -> float:
        """Multiply fresh operands of the next scale this many times. Returns the operations a second."""
        scale = next(self._scales)
        operands = _random_halves(SIDE * DEPTH * 2, SCALES[scale], random.Random())
        _, seconds = self._multiply(operands, f"{scale} values", rounds, meanwhile)
        return rounds * 2 * SIDE * SIDE * DEPTH * self._warps / seconds

    def fingerprint(self) -> int:
        checksum = 0
        for scale, exponents in SCALES.items():
            operands = _random_halves(SIDE * DEPTH * 2, exponents, random.Random(0))
            checksum = binascii.crc32(
                self._multiply(operands, f"{scale} values", 1, lambda: None)[0], checksum
            )
        return checksum

    def _multiply(
        self, operands: bytes, values: str, rounds: int, meanwhile: Callable[[], object]
    ) -> tuple[bytes, float]:
        """The totals on which all warps agree, and the seconds taken."""
        context, host = self._context, HostBuffer(operands)
        context.copy_in(self._operands, host)
        context.set_bytes(self._totals, POISON)
        arguments = (self._operands.address, rounds, self._totals.address)
        (seconds,) = context.time(lambda: context.launch(KERNEL, self._threads, *arguments), 1, meanwhile)
        totals, size = context.read(self._totals), WIDEST_WARP.size
        warps = [totals[start : start + size] for start in range(0, len(totals), size)]
        ((usual, _),) = Counter(warps).most_common(1)
        if usual == bytes([POISON]) * size:
            raise Mismatch(f"{self._what} gave no result", operation="tensor")
        if odd := {at * size // 8 // BLOCK for at, warp in enumerate(warps) if warp != usual}:
            blocks = f"{len(odd)} of {self._threads // BLOCK} blocks"
            message = f"{self._what} disagree on products of {values}: {blocks} got other bits than the rest"
            raise Mismatch(message, operation="tensor", blocks=sorted(odd)[:16])
        return usual, seconds

    def _check_a_known_product(self) -> None:
        """Compare one product with the host's: agreement would not show a fault that all units share."""
        factors = Array.seeded(FLOAT16, (2,), "tensor")
        left, right = factors.values()
        operands = factors.data[:2] * SIDE * DEPTH + factors.data[2:] * SIDE * DEPTH
        totals, _ = self._multiply(operands, "equal values", 1, lambda: None)
        wanted = DEPTH * left * right
        for total in set(WIDEST_WARP.unpack(totals)):
            (got,) = Array.of_bits(FLOAT32, [total // RESULTS_OF_A_THREAD & 0xFFFFFFFF]).values()
            if not abs(got - wanted) <= DEPTH * FLOAT32.epsilon * abs(wanted):
                message = f"{self._what} all agree on {got:.9g}, where {wanted:.9g} is right"
                raise Inconclusive(message, fix=_TRY_ANOTHER)


def _random_halves(count: int, exponents: range, source: random.Random) -> bytes:
    """Random float16 values. The upper byte of each holds its sign, exponent and two more bits."""
    uppers = bytes(byte & 0x83 | exponents[(byte >> 2 & 31) % len(exponents)] << 2 for byte in range(256))
    halves = bytearray(source.getrandbits(16 * count).to_bytes(2 * count, "little"))
    halves[1::2] = halves[1::2].translate(uppers)
    return bytes(halves)

"""Write patterns over device memory, and find the first word that reads back differently."""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

from gpu_validate_suites.backends.native.buffers import Buffer
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.room import measure
from gpu_validate_suites.contract.outcomes import Mismatch

CHUNK = 16  # bytes; a buffer is a whole number of them, and at most 32 GiB
ALL_BITS = (1 << 64) - 1
ERRORS = struct.Struct("<4Q")  # `Errors` in kernels.cu


def scramble(x: int) -> int:
    """As in kernels.cu."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & ALL_BITS
    x = (x ^ x >> 27) * 0x94D049BB133111EB & ALL_BITS
    return x ^ x >> 31


class Pattern(NamedTuple):
    """Each 64-bit word holds its own offset or, given a seed, noise."""

    seed: int = 0
    invert: int = 0  # a mask

    @classmethod
    def fresh(cls) -> Pattern:
        """Noise that no earlier check or run has left in memory."""
        return cls(int.from_bytes(os.urandom(7), "little") | 1)

    def __str__(self) -> str:
        return ("inverted " if self.invert else "") + ("random" if self.seed else "address")

    def inverted(self) -> Pattern:
        return self._replace(invert=self.invert ^ ALL_BITS)

    def word(self, offset: int) -> int:
        return (scramble(offset + self.seed) if self.seed else offset) ^ self.invert


class Wrong(NamedTuple):
    words: int
    offset: int  # of the first, in bytes
    bits: int  # that are flipped in it

    def mismatch(self, what: str, **data: object) -> Mismatch:
        bits = f"{self.bits:#018x}"
        words = "1 word is wrong," if self.words == 1 else f"{self.words} words are wrong, the first"
        message = f"{what}: {words} at offset {self.offset:#x} in bits {bits}"
        return Mismatch(message, offset=self.offset, bits=bits, words=self.words, **data)


class Tally:
    """Gathers what any number of queued comparisons find."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._errors = context.allocate(ERRORS.size, fill=0)
        self._blocks = 0

    def against_pattern(self, data: Buffer, pattern: Pattern, origin: int = 0) -> None:
        self._queue("verify_pattern", data, origin, *pattern)

    def against(self, data: Buffer, reference: Buffer) -> None:
        self._queue("verify_equal", data, reference.address)

    def _queue(self, kernel: str, data: Buffer, *wanted: int) -> None:
        count = data.size // CHUNK
        self._blocks += self._context.launch(
            kernel, count, data.address, count, *wanted, self._errors.address
        )

    def wrong(self) -> Wrong | None:
        words, low, high, blocks = ERRORS.unpack(self._context.read(self._errors))
        if blocks != self._blocks:
            message = f"{blocks} of {self._blocks} blocks reported from a comparison on {self._context.name}"
            raise Mismatch(message, operation="verify", got=blocks, wanted=self._blocks)
        index = (low ^ ALL_BITS) >> 32
        return Wrong(words, 8 * index, (high << 32 & ALL_BITS) | (low & 0xFFFFFFFF)) if words else None


def write(context: Context, data: Buffer, pattern: Pattern, origin: int = 0) -> None:
    """Queue the pattern over `data`, which lies at `origin` in all the memory that it covers."""
    count = data.size // CHUNK
    context.launch("write_pattern", count, data.address, count, origin, *pattern)


def verify(context: Context, data: Buffer, pattern: Pattern, origin: int = 0) -> Wrong | None:
    tally = Tally(context)
    tally.against_pattern(data, pattern, origin)
    wrong = tally.wrong()
    return wrong and wrong._replace(offset=origin + wrong.offset)


def expect(context: Context, data: Buffer, pattern: Pattern, what: str, /, **details: object) -> None:
    if wrong := verify(context, data, pattern):
        raise wrong.mismatch(what, **details)


def room(context: Context, most: int, share: float) -> int:
    """A size for a buffer: `most` bytes, or this share of the usable memory if that is less."""
    return max(CHUNK, min(most, int(measure(context).usable * share)) // CHUNK * CHUNK)

"""Stretches of memory, on a device or on the host."""

from __future__ import annotations

import ctypes

POISON = 0xFF  # a NaN in every floating-point format


class Buffer:
    """A stretch of memory. A `Context` frees its own at the first wait after the last reference."""

    def __init__(self, address: int, size: int, owner: object = None) -> None:
        self.address = address
        self.size = size
        self._owner = owner  # kept alive for as long as this is

    def part(self, offset: int, size: int) -> Buffer:
        if not 0 <= offset <= offset + size <= self.size:
            raise IndexError(f"{size} bytes at offset {offset} are not within {self.size}")
        return Buffer(self.address + offset, size, self)

    def content(self) -> bytes:
        """The bytes, of memory on the host only."""
        return bytes((ctypes.c_char * self.size).from_address(self.address))


class HostBuffer(Buffer):
    """A copy of `content` in ordinary, pageable memory."""

    def __init__(self, content: bytes) -> None:
        memory = ctypes.create_string_buffer(content)
        super().__init__(ctypes.addressof(memory), len(content), memory)


def common_size(destination: Buffer, source: Buffer) -> int:
    if destination.size != source.size:
        raise ValueError(f"cannot copy {source.size} bytes over {destination.size}")
    return source.size

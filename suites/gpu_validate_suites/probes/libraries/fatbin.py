"""The GPUs that a library has code for, from the headers of its embedded kernels."""

from __future__ import annotations

import re
import struct
from typing import NamedTuple

from gpu_validate_suites.probes.libraries import elf

GFX = r"gfx[0-9a-f]+(?:(?:-\d)?-generic)?"

_MAGIC = 0xBA55ED50
_PTX = 1
_SUFFIXES = {0x100000: "a", 0x200000: "f"}  # code for one chip, and for one family
_SAMPLE = 8  # source files: all are built for the same list, but for a few that add to it or hold no kernel
_HIP_SAMPLE = 32 << 20


class Code(NamedTuple):
    archs: list[str]  # sm_90, compute_90, gfx942
    ptx: str | None = None  # the version of the PTX language, where there is any PTX


def code_of(library: str) -> Code:
    with elf.content_of(library) as content:
        if span := elf.section(content, ".nv_fatbin"):
            return _cuda(content, span)
        span = elf.section(content, ".hip_fatbin")[:_HIP_SAMPLE]
        targets = re.findall(f"amdgcn-amd-amdhsa-+({GFX})".encode(), content[span.start : span.stop])
        return Code(sorted({target.decode() for target in targets}))


def _cuda(content: elf.Content, span: range) -> Code:
    """The section is a row of containers, one for each source file; each has an entry for each target."""
    samples: list[Code] = []
    position = span.start
    while position + 16 <= span.stop and len(samples) < _SAMPLE:
        magic, header, size = struct.unpack_from("<I2xHQ", content, position)
        if magic != _MAGIC or not header:
            position += 8  # padding
            continue
        start, position = position + header, position + header + size
        samples.append(_container(content, range(start, min(position, span.stop))))
    return max(samples, key=samples.count, default=Code([]))


def _container(content: elf.Content, span: range) -> Code:
    archs, ptx = [], None
    position = span.start
    while position + 48 <= span.stop:
        kind, header, size, minor, major, capability, flags = struct.unpack_from(
            "<H2xIQ8xHHI8xQ", content, position
        )
        suffix = "".join(letter for flag, letter in _SUFFIXES.items() if flags & flag)
        archs.append((kind == _PTX, capability, suffix))
        if kind == _PTX:
            ptx = f"{major}.{minor}"
        position += max(header + size, 48)
    return Code(
        [
            f"{'compute' if is_ptx else 'sm'}_{number}{suffix}"
            for is_ptx, number, suffix in sorted(set(archs))
        ],
        ptx,
    )

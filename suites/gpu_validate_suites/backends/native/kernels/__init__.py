"""The kernels: one source for both vendors, and the PTX that `scripts/build-ptx` makes of it."""

from __future__ import annotations

import pkgutil

BLOCK = 256  # threads in a block, as in kernels.cu


def _read(name: str) -> bytes:
    content = pkgutil.get_data(__name__, name)  # the package may be inside a zip
    assert content is not None
    return content


def source() -> bytes:
    return _read("kernels.cu")


def ptx() -> bytes:
    return _read("kernels.ptx")

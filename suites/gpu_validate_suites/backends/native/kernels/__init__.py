"""The kernels: one source for both vendors, and the PTX that `scripts/build-ptx` makes of it."""

from __future__ import annotations

import pkgutil

BLOCK = 256  # threads in a block, as in the sources
COMMON, TENSOR = "kernels", "tensor"  # the modules, each of which is loaded when it is first needed


def module_of(kernel: str) -> str:
    return TENSOR if kernel.startswith("tensor_") else COMMON


def source(module: str = COMMON) -> bytes:
    return _read(f"{module}.cu")


def ptx(module: str = COMMON) -> bytes:
    return _read(f"{module}.ptx")


def _read(name: str) -> bytes:
    content = pkgutil.get_data(__name__, name)  # the package may be inside a zip
    assert content is not None
    return content

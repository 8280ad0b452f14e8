"""The native back end: our own kernels, straight on libcuda or libamdhip64, with no framework or toolkit."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpu_validate_suites.backends.base import Publish
    from gpu_validate_suites.backends.native.backend import NativeBackend


def load(accelerator: str | None, publish: Publish) -> NativeBackend:
    """Start the driver of `cuda` or `rocm`, publishing `NativeFacts` on the way, also when it fails."""
    # Imported here so that reading `facts` does not bring in ctypes and the rest.
    from gpu_validate_suites.backends.native.backend import NativeBackend
    from gpu_validate_suites.backends.native.startup import start

    return NativeBackend(start(accelerator, publish))

"""The native back end: the built-in kernels, straight on libcuda or libamdhip64, with no toolkit."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpu_validate_suites.backends.native.backend import NativeBackend
    from gpu_validate_suites.contract.facts.backends import NativeFacts
    from gpu_validate_suites.contract.messages import Publish


def load(accelerator: str | None, publish: Publish[NativeFacts]) -> NativeBackend:
    """Start the driver of `cuda`, `rocm` or `gpu`, publishing `NativeFacts` on the way, even if it fails."""
    # Imported here so that reading `facts` does not bring in ctypes and the rest.
    from gpu_validate_suites.backends.native.backend import NativeBackend
    from gpu_validate_suites.backends.native.choice import either
    from gpu_validate_suites.backends.native.startup import start

    return NativeBackend(start(either() if accelerator == "gpu" else accelerator, publish))

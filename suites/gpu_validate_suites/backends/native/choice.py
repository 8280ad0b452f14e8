"""Pick a driver for the accelerator `gpu`, on a machine that shows no vendor."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from gpu_validate_suites.backends.native.startup import start
from gpu_validate_suites.contract.drivers import NO_DEVICE
from gpu_validate_suites.contract.outcomes import Failed


def either() -> str:
    """The first vendor whose driver lists a device, or else the one whose failure says more."""
    facts: dict[str, dict[str, Any]] = {"cuda": {}, "rocm": {}}
    for accelerator, found in facts.items():
        with suppress(Failed):
            if start(accelerator, found.update):
                return accelerator
    # The HIP runtime comes with ROCm wheels, so one that finds nothing is no sign of an AMD GPU.
    hip_error = facts["rocm"].get("init_error")
    hip_is_broken = hip_error and hip_error["code"] not in NO_DEVICE
    return "rocm" if hip_is_broken and "library" not in facts["cuda"] else "cuda"

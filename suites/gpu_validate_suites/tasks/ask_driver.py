"""Before `auto` settles for the CPU: a sandbox may hide /dev and /sys, and still have a driver that works."""

from __future__ import annotations

import sys
from contextlib import suppress

from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.backends.native.startup import start
from gpu_validate_suites.contract.drivers import NO_DEVICE, Code
from gpu_validate_suites.contract.facts.backends import NativeFacts
from gpu_validate_suites.contract.outcomes import Failed
from gpu_validate_suites.probes.gpu import presence

# What a library says with no kernel driver behind it.
_NO_SIGN_OF_A_GPU = (
    *NO_DEVICE,
    Code.NOT_INITIALIZED,
    Code.STUB_LIBRARY,
    Code.INSUFFICIENT_DRIVER,
    Code.OPERATING_SYSTEM,
    Code.UNKNOWN,
)


def run(worker: Worker) -> None:
    shown = presence.describe()
    if presence.shown_by_kernel(shown):
        return  # it was not granted, which the judge reports
    sys.path += worker.installed_path  # where a ROCm wheel's runtime would be
    has_amd_graphics = shown["kfd"] or any(gpu["vendor"] == "rocm" for gpu in shown["pci"])
    for accelerator in ("cuda",) if has_amd_graphics else ("cuda", "rocm"):
        facts: NativeFacts = {}
        with suppress(Failed):
            start(accelerator, facts.update)
        error = facts.get("init_error")
        refused = accelerator == "cuda" and error and error["code"] not in _NO_SIGN_OF_A_GPU
        if facts.get("devices") or refused:
            worker.publish({"run": {"accelerator": accelerator}})
            return

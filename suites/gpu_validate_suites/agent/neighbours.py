"""The GPUs that other jobs were on when the monitor read them, by PCI address."""

from __future__ import annotations

from typing import Sequence

from gpu_validate_suites.contract.facts.monitor import GpuReadings
from gpu_validate_suites.contract.messages import Neighbours

_LEAST_FREE = 2 << 30  # a framework's context and libraries take much of this


def find(gpus: Sequence[GpuReadings]) -> Neighbours:
    found: Neighbours = {"listed": [], "occupied": [], "full": []}
    # Under MIG the readings are of the whole GPU, and other jobs have instances of their own.
    for gpu in (gpu for gpu in gpus if "pci" in gpu and not gpu.get("mig")):
        total = gpu.get("memory_total", 0)
        free = gpu.get("memory_free", total)
        if gpu.get("processes"):
            found["listed"].append(gpu["pci"])
        if gpu.get("processes") or total - free > total / 10:
            found["occupied"].append(gpu["pci"])
        if free < min(_LEAST_FREE, total / 25):
            found["full"].append(gpu["pci"])
    return found

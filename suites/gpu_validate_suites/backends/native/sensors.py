"""Readings of the GPU behind a context, from whichever source its vendor has."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.contract import grades
from gpu_validate_suites.probes.gpu import amdgpu, nvml


def sample(context: Context, keys: Iterable[str]) -> Mapping[str, Any]:
    """The readings with these keys that the GPU can give."""
    if "pci" not in context.facts:
        return {}
    probe = nvml if context.driver.vendor == "nvidia" else amdgpu
    readings: Mapping[str, Any] = probe.sample(context.facts["pci"], keys)
    return {key: readings[key] for key in keys if key in readings}


def is_shared(context: Context) -> bool:
    """Whether the system or a desktop lives on this GPU's memory too."""
    facts = context.facts
    return bool(
        facts.get("integrated") or facts.get("watchdog") or any(sample(context, ["display_active"]).values())
    )


def is_data_centre(context: Context) -> bool:
    return grades.is_data_centre(context.facts, sample(context, grades.READINGS))

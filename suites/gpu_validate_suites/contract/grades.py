"""Which GPUs are held to a server's standard. A laptop or a desktop may be hot, slow or on a riser."""

from __future__ import annotations

import re
from typing import Any, Mapping

from gpu_validate_suites.contract.facts.backends import NativeDevice

READINGS = ("brand", "display_active", "ecc")

_SERVER_BRANDS = ("tesla", "nvidia")
_INSTINCT = re.compile(r"gfx(908|90a|9[45]\w)")


def is_data_centre(device: NativeDevice, readings: Mapping[str, Any]) -> bool:
    if device.get("integrated") or device.get("watchdog") or readings.get("display_active"):
        return False
    if "brand" in readings:
        return readings["brand"] in _SERVER_BRANDS
    return bool(_INSTINCT.fullmatch(device.get("arch", "")) or has_ecc(device, readings))


def has_ecc(device: NativeDevice, readings: Mapping[str, Any]) -> bool | None:
    """Whether ECC is on; None if nothing tells. HIP says that it is off, whatever it is."""
    by_the_driver = device.get("ecc") if device.get("name", "").startswith("cuda") else None
    return bool(readings["ecc"]) if "ecc" in readings else by_the_driver

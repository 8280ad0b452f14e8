"""The PCIe link of a GPU, from sysfs."""

from __future__ import annotations

import os

from gpu_validate_suites.probes.files import read

AMD_GRAPHICS = "0x1002"
GENERATIONS = {2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5, 64: 6, 128: 7}  # by GT/s
LANE_RATES = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563, 7: 15.125}  # GB/s each way


def device_folder(pci: str, sysfs: str) -> str:
    return os.path.realpath(f"{sysfs}/bus/pci/devices/{pci}")


def link(pci: str, sysfs: str = "/sys") -> dict[str, int]:
    """Those of `readings.LINK` that are known."""
    card = device_folder(pci, sysfs)
    # An AMD card has a switch of its own, behind which the link is always at its best.
    while read(f"{os.path.dirname(card)}/vendor") == AMD_GRAPHICS:
        card = os.path.dirname(card)
    found = {}
    for key, kind in (("link_gen", "speed"), ("link_width", "width")):
        now = _level(card, f"current_link_{kind}")
        limits = [_level(end, f"max_link_{kind}") for end in (card, os.path.dirname(card))]
        if now:
            found[key] = now
        if now and all(limits):
            # A virtual machine's slot may claim less than is seen.
            found[f"{key}_max"] = max(now, min(limits))
    return found


def _level(folder: str, name: str) -> int:
    """A generation or a number of lanes; 0 where the kernel says `Unknown`, or gives a width of all ones."""
    try:
        value = float(read(f"{folder}/{name}").partition(" ")[0])
    except ValueError:
        return 0
    if name.endswith("speed"):
        return GENERATIONS.get(value, 0)
    return int(value) if value <= 32 else 0

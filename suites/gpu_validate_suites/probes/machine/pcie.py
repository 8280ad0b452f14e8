"""The PCIe link of a GPU, from sysfs."""

from __future__ import annotations

import os

from gpu_validate_suites.probes.files import read

AMD_GRAPHICS, AMD_PROCESSORS = "0x1002", "0x1022"
HYPERVISORS = ("0x1b36", "0x15ad", "0x1414", "0x1d0f", "0x1ae0")  # QEMU, VMware, Microsoft, Amazon, Google
GENERATIONS = {2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5, 64: 6, 128: 7}  # by GT/s
LANE_RATES = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563, 7: 15.125}  # GB/s each way


def device_folder(pci: str, sysfs: str) -> str:
    return os.path.realpath(f"{sysfs}/bus/pci/devices/{pci}")


def link(pci: str, sysfs: str = "/sys") -> dict[str, int]:
    """Those of `LINK` and `card_width` that are known."""
    card = _edge_of_the_card(pci, sysfs)
    found = {"card_width": width} if (width := _level(card, "max_link_width")) else {}
    for key, kind in (("link_gen", "speed"), ("link_width", "width")):
        now = _level(card, f"current_link_{kind}")
        limits = [_level(end, f"max_link_{kind}") for end in (card, os.path.dirname(card))]
        if now:
            found[key] = now
        if now and all(limits):
            # A virtual machine's slot may claim less than is seen.
            found[f"{key}_max"] = max(now, min(limits))
    return found


def slot_is_known(pci: str, sysfs: str = "/sys") -> bool:
    """Whether the other end of the link can be seen. A virtual machine has none, or makes one up."""
    slot = os.path.dirname(_edge_of_the_card(pci, sysfs))
    return bool(_level(slot, "max_link_width")) and read(f"{slot}/vendor") not in HYPERVISORS


def numa_node(pci: str, sysfs: str = "/sys") -> int:
    """-1 if it is not known."""
    return int(read(f"{device_folder(pci, sysfs)}/numa_node") or -1)


def _edge_of_the_card(pci: str, sysfs: str) -> str:
    """The port that faces the slot. Behind an AMD card's own switch, the link is always at its best."""
    device = device_folder(pci, sysfs)
    downstream = os.path.dirname(device)
    upstream = os.path.dirname(downstream)
    # An Instinct's switch has the processors' vendor id. Their root ports have no bridge above them.
    ports = {read(f"{port}/vendor") for port in (downstream, upstream)}
    has_switch = read(f"{device}/vendor") == AMD_GRAPHICS and ports <= {AMD_GRAPHICS, AMD_PROCESSORS}
    return upstream if has_switch else device


def _level(folder: str, name: str) -> int:
    """A generation or a number of lanes; 0 where the kernel says `Unknown`, or gives a width of all ones."""
    try:
        value = float(read(f"{folder}/{name}").partition(" ")[0])
    except ValueError:
        return 0
    if name.endswith("speed"):
        return GENERATIONS.get(value, 0)
    return int(value) if value <= 32 else 0

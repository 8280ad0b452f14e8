"""The AMD GPUs that the kernel's compute driver offers, in the order in which HIP numbers them."""

from __future__ import annotations

import re

from gpu_validate_suites.contract.facts.machine import KfdGpu
from gpu_validate_suites.probes.files import entries, read

TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
AMD = 0x1002
# The topology has no flag for the graphics that are part of a processor.
INTEGRATED = re.compile(r"gfx(90[29c]|103[3567]|1103|115\w)")


def gpus() -> list[KfdGpu]:
    """A container may not read the properties of a GPU that it was not granted; those are left out."""
    found: list[KfdGpu] = []
    for node in sorted(filter(str.isdigit, entries(TOPOLOGY)), key=int):
        values = properties(f"{TOPOLOGY}/{node}")
        if values.get("simd_count") and values.get("vendor_id", AMD) == AMD:
            version = values.get("gfx_target_version", 0)
            arch = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            found.append(
                {
                    "pci": pci_address(values),
                    "arch": arch,
                    "render": f"/dev/dri/renderD{values.get('drm_render_minor', 0)}",
                    "integrated": bool(INTEGRATED.fullmatch(arch)),
                }
            )
    return found


def properties(node: str) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) (\d+)$", read(f"{node}/properties"), re.MULTILINE)
    return {key: int(value) for key, value in pairs}


def pci_address(values: dict[str, int]) -> str:
    place = values.get("location_id", 0)
    return f"{values.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"

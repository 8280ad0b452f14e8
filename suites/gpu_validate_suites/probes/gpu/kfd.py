"""The AMD GPUs that the kernel's compute driver offers, in the order in which HIP numbers them."""

from __future__ import annotations

import re

from gpu_validate_suites.contract.facts.machine import KfdGpu
from gpu_validate_suites.probes.files import entries, read

TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
AMD = 0x1002
XGMI = 11  # a type of link
# The topology has no flag for the graphics that are part of a processor.
INTEGRATED = re.compile(r"gfx(90[29c]|103[3567]|1103|115[02-9a-f])")
STRIX_HALO = "gfx1151"  # is too, but it is sold to compute on, and so counts as a GPU
BEFORE_ROCM = re.compile(r"gfx[0-8]\w\w")  # the kernel lists them, and the runtime passes over them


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


def xgmi_peers(pci: str, topology: str) -> tuple[int, set[str]] | None:
    """The hive of a GPU, and the other GPUs that it has an XGMI link to. None if it is not listed."""
    nodes = {int(node): properties(f"{topology}/{node}") for node in entries(topology) if node.isdigit()}
    gpus = {node: pci_address(values)[:-1] for node, values in nodes.items() if values.get("simd_count")}
    own = next((node for node, gpu in gpus.items() if gpu == pci[:-1]), None)
    if own is None:
        return None
    folder = f"{topology}/{own}/io_links"
    links = [properties(f"{folder}/{link}") for link in entries(folder)]
    ends = [link.get("node_to", own) for link in links if link.get("type") == XGMI]
    # A container cannot read the nodes that it was not granted.
    return nodes[own].get("hive_id", 0), {gpus.get(end, str(end)) for end in ends} - {gpus[own]}


def properties(node: str) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) (\d+)$", read(f"{node}/properties"), re.MULTILINE)
    return {key: int(value) for key, value in pairs}


def pci_address(values: dict[str, int]) -> str:
    place = values.get("location_id", 0)
    return f"{values.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}"

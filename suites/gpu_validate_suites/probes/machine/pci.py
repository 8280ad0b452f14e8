"""The NVIDIA and AMD GPUs on the PCI bus. A container sees all of the host's, granted or not."""

from __future__ import annotations

import os

from gpu_validate_suites.contract.facts.machine import PciGpu
from gpu_validate_suites.probes.files import entries, read
from gpu_validate_suites.probes.machine.pcie import AMD_PROCESSORS

PCI_DEVICES = "/sys/bus/pci/devices"
VENDORS = {"0x10de": "cuda", "0x1002": "rocm"}
GPU_CLASSES = ("0x03", "0x12")  # display controllers, 3D ones among them, and processing accelerators
STRIX_HALO = "0x1586"  # the device id of `kfd.STRIX_HALO`


def gpus() -> list[PciGpu]:
    vendors = {address: read(f"{PCI_DEVICES}/{address}/vendor") for address in entries(PCI_DEVICES)}
    # The graphics of an AMD processor share a slot with the processor's other functions.
    processor_slots = {parent(address) for address, vendor in vendors.items() if vendor == AMD_PROCESSORS}
    found: list[PciGpu] = []
    for address, vendor in vendors.items():
        folder = f"{PCI_DEVICES}/{address}"
        kind = read(f"{folder}/class") if vendor in VENDORS else ""
        # A virtual function is a share of a GPU that is listed already.
        if kind.startswith(GPU_CLASSES) and not os.path.islink(f"{folder}/physfn"):
            link = f"{folder}/driver"
            in_a_processor = kind.startswith("0x03") and parent(address) in processor_slots
            found.append(
                {
                    "address": address,
                    "vendor": VENDORS[vendor],
                    "driver": os.path.basename(os.readlink(link)) if os.path.islink(link) else None,
                    "integrated": in_a_processor and read(f"{folder}/device") != STRIX_HALO,
                }
            )
    return found


def parent(address: str) -> str:
    """The GPU that an address belongs to: partitions are numbered as its further functions."""
    return address.partition(".")[0] + ".0"


def is_reserved(gpu: PciGpu) -> bool:
    """Whether it is kept for a virtual machine."""
    return "vfio" in (gpu["driver"] or "") or gpu["driver"] in ("pci-stub", "pciback")

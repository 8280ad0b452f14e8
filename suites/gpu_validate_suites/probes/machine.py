"""The GPUs that the kernel shows, read without loading any driver library."""

from __future__ import annotations

import os
from typing import TypedDict

from gpu_validate_suites.probes.files import entries, read

PCI_DEVICES = "/sys/bus/pci/devices"
PCI_VENDORS = {"0x10de": "cuda", "0x1002": "rocm"}


class PciGpu(TypedDict):
    address: str
    vendor: str  # cuda or rocm
    driver: str | None


class MachineFacts(TypedDict, total=False):
    pci: list[PciGpu]
    container: bool


def describe() -> MachineFacts:
    return {"pci": pci_gpus(), "container": in_container()}


def resolve(accelerator: str, hardware: bool) -> str:
    """Turn `auto` and `gpu` into a vendor where the machine shows one. With no hardware the build decides."""
    if accelerator not in ("auto", "gpu") or not hardware:
        return accelerator
    if os.path.exists("/dev/nvidiactl"):
        return "cuda"
    if os.path.exists("/dev/kfd"):
        return "rocm"
    return "cpu" if accelerator == "auto" else "gpu"


def in_container() -> bool:
    return os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv")


def pci_gpus() -> list[PciGpu]:
    gpus: list[PciGpu] = []
    for address in entries(PCI_DEVICES):
        folder = f"{PCI_DEVICES}/{address}"
        vendor = PCI_VENDORS.get(read(f"{folder}/vendor"))
        if vendor and read(f"{folder}/class").startswith(("0x03", "0x12")):
            link = f"{folder}/driver"
            driver = os.path.basename(os.readlink(link)) if os.path.islink(link) else None
            gpus.append({"address": address, "vendor": vendor, "driver": driver})
    return gpus

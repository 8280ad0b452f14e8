"""What the amdgpu kernel driver shows of each GPU in sysfs. No ROCm library is needed."""

from __future__ import annotations

import glob
import os
import re
from contextlib import suppress
from typing import Any, Callable, Iterable, cast

from gpu_validate_suites.contract.facts.monitor import GpuReadings, NvmlFacts, Process, RetiredPages
from gpu_validate_suites.contract.messages import Publish
from gpu_validate_suites.probes import files
from gpu_validate_suites.probes.gpu import kfd
from gpu_validate_suites.probes.machine import pcie

_NOT_READINGS = ("index", "unsupported", "errors")
ALL = [key for key in GpuReadings.__annotations__ if key not in _NOT_READINGS]


def read(publish: Publish[NvmlFacts], sysfs: str = "/sys") -> None:
    """Publish all the host's GPUs, granted or not, and the driver's version if its module has one."""
    if version := files.read(f"{sysfs}/module/amdgpu/version"):
        publish({"driver": version})
    bus = f"{sysfs}/bus/pci/devices"
    bound = [pci for pci in files.entries(bus) if os.path.realpath(f"{bus}/{pci}/driver").endswith("/amdgpu")]
    publish({"gpus": [{"index": index, **sample(pci, ALL, sysfs)} for index, pci in enumerate(bound)]})


def sample(pci: str, keys: Iterable[str], sysfs: str = "/sys") -> GpuReadings:
    """A few readings of one GPU, cheaply."""
    if not os.path.exists(pcie.device_folder(pci, sysfs)):
        pci = pci[:-1] + "0"  # the partitions of a GPU are numbered as functions that the bus does not have
    card = _Card(pci, sysfs)
    values = {key: READERS[key](card) if key in READERS else None for key in keys}
    known = {key: value for key, value in values.items() if value is not None}
    return cast(
        GpuReadings, {"unsupported": [key for key in values if key not in known], "errors": {}, **known}
    )


class _Card:
    """Each method gives None for what this GPU, or this kernel, does not have."""

    def __init__(self, pci: str, sysfs: str) -> None:
        self.pci = pci
        self.sysfs = sysfs
        self.folder = pcie.device_folder(pci, sysfs)

    def texts(self, pattern: str) -> list[str]:
        return [files.read(path) for path in sorted(glob.glob(f"{glob.escape(self.folder)}/{pattern}"))]

    def text(self, name: str) -> str | None:
        return files.read(f"{self.folder}/{name}") or None

    def number(self, *patterns: str, per: int = 1) -> float | None:
        for text in (text for pattern in patterns for text in self.texts(pattern)):
            if text.isdigit():
                return int(text) if per == 1 else int(text) / per
        return None

    def uuid(self) -> str | None:
        serial = self.text("unique_id")
        return serial and f"GPU-{serial.zfill(16)}"

    def memory_free(self) -> float | None:
        total, used = self.number("mem_info_vram_total"), self.number("mem_info_vram_used")
        return None if total is None or used is None else total - used

    def temperature(self, what: str) -> float | None:
        """Of the hottest spot where there is a sensor for it, and otherwise of the edge."""
        sensor = "temp2" if self.texts("hwmon/*/temp2_input") else "temp1"
        return self.number(f"hwmon/*/{sensor}_{what}", per=1000)

    def clock(self) -> int | None:
        megahertz = self.number("hwmon/*/freq1_input", per=10**6)
        return None if megahertz is None else round(megahertz)

    def errors(self, kind: str) -> int | None:
        counts = re.findall(rf"^{kind}: (\d+)$", "\n".join(self.texts("ras/*_err_count")), re.MULTILINE)
        return sum(map(int, counts)) if counts else None

    def retired_pages(self) -> RetiredPages | None:
        for table in self.texts("ras/gpu_vram_bad_pages"):
            flags = [line[-1] for line in table.splitlines() if line]  # page : size : R, P or F
            return {"count": len(flags), "pending": "P" in flags, "failed": "F" in flags}
        return None

    def link(self, key: str) -> int | None:
        return pcie.link(self.pci, self.sysfs).get(key)

    def processes(self) -> list[Process] | None:
        root = f"{self.sysfs}/class/kfd/kfd"
        if not os.path.isdir(f"{root}/proc"):
            return None
        nodes = [f"{root}/topology/nodes/{node}" for node in files.entries(f"{root}/topology/nodes")]
        ids = [files.read(f"{node}/gpu_id") for node in nodes if self._is_mine(node)]
        processes: list[Process] = []
        for pid in filter(str.isdigit, files.entries(f"{root}/proc")):
            if memory := sum(int(files.read(f"{root}/proc/{pid}/vram_{gpu}") or 0) for gpu in ids):
                processes.append({"pid": int(pid), "name": _name_of(pid), "memory": memory})
        return processes

    def _is_mine(self, node: str) -> bool:
        """Partitions differ in the function alone."""
        return self.pci.startswith(kfd.pci_address(kfd.properties(node))[:-1])


def _name_of(pid: str) -> str | None:
    """In a container the same number may be another process: believe it only if that one has the GPU open."""
    descriptors = (f"/proc/{pid}/fd/{each}" for each in files.entries(f"/proc/{pid}/fd"))
    with suppress(OSError):
        if "/dev/kfd" in map(os.readlink, descriptors):
            return files.read(f"/proc/{pid}/comm")
    return None


READERS: dict[str, Callable[[_Card], Any]] = {
    "model": lambda card: card.text("product_name"),
    "uuid": _Card.uuid,
    "pci": lambda card: card.pci,
    "memory_total": lambda card: card.number("mem_info_vram_total"),
    "memory_free": _Card.memory_free,
    "display_active": lambda card: "enabled" in card.texts("drm/card*/card*-*/enabled"),
    "ecc_corrected": lambda card: card.errors("ce"),
    "ecc_uncorrected": lambda card: card.errors("ue"),
    "retired_pages": _Card.retired_pages,
    "clock": _Card.clock,
    "temperature": lambda card: card.temperature("input"),
    "temperature_limit": lambda card: card.temperature("crit"),
    "power": lambda card: card.number("hwmon/*/power1_average", "hwmon/*/power1_input", per=10**6),
    "power_limit": lambda card: card.number("hwmon/*/power1_cap", per=10**6),
    "link_gen": lambda card: card.link("link_gen"),
    "link_gen_max": lambda card: card.link("link_gen_max"),
    "link_width": lambda card: card.link("link_width"),
    "link_width_max": lambda card: card.link("link_width_max"),
    "processes": _Card.processes,
}

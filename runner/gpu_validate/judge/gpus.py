"""One record for each usable device, joined from the compute driver, the topology and the monitor."""

from dataclasses import dataclass, field

from gpu_validate.judge import layers
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract import grades
from gpu_validate_suites.contract.facts.backends import NativeDevice
from gpu_validate_suites.contract.facts.monitor import GpuReadings
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.suites import FIRST_COMPUTATION
from gpu_validate_suites.probes.machine import pci


@dataclass(frozen=True)
class Gpu:
    name: str  # cuda:0
    pci: str | None = None  # a partition or a MIG instance has its parent's
    before: GpuReadings = field(default_factory=GpuReadings)  # what the monitor read before the run
    after: GpuReadings = field(default_factory=GpuReadings)
    device: NativeDevice = field(default_factory=NativeDevice)  # what the compute driver says of it

    @property
    def label(self) -> str:
        """The name with the PCI address, which stays the same when the numbering changes."""
        return f"{self.name} ({self.pci})" if self.pci else self.name

    @property
    def identity(self) -> str | None:
        """A line with what a vendor asks for when the GPU is returned."""
        parts = {"serial": self.before.get("serial"), "VBIOS": self.before.get("vbios")}
        known = [f"{name} {value}" for name, value in parts.items() if value]
        return f"{self.label} has {' and '.join(known)}" if known else None

    @property
    def is_on_a_full_mesh(self) -> bool:
        """Whether every GPU of its model is as near to it as any other: by an NVSwitch, or from MI300 on."""
        return is_on_a_switch(self.before) or self.device.get("arch", "").startswith(("gfx94", "gfx95"))

    @property
    def is_data_centre(self) -> bool:
        return grades.is_data_centre(self.device, self.before)


def is_on_a_switch(gpu: GpuReadings) -> bool:
    return "fabric" in gpu or gpu.get("peer_links", {}).get("switched", False)


def usable(seen: Situation) -> dict[str, Gpu]:
    """The record of each usable device, by its name."""
    by_address = {gpu["pci"]: gpu for gpu in seen.monitor.get("gpus", ()) if "pci" in gpu}
    # A sick GPU may not say where it is, so it stands for a device that nothing else answers for.
    unplaced = [gpu for gpu in layers.in_nvml(seen) if "pci" not in gpu and gpu["errors"]]
    devices = {gpu["name"]: gpu for gpu in seen.native.get("devices", ())}
    found = {gpu["name"]: Gpu(gpu["name"]) for gpu in seen.gpus}
    for name, address in _addresses(seen).items():
        if address not in by_address:
            by_address[address] = unplaced.pop(0) if unplaced else {}
        before = by_address[address]
        found[name] = Gpu(name, address, before, _read_again(seen, before), devices.get(name, {}))
    return found


def computes(seen: Situation, device: str) -> bool:
    """Whether any back end got its first result right on this device."""
    ids = (CheckId(FIRST_COMPUTATION, backend, device) for backend in ("native", *seen.frameworks))
    return any(seen.result(id).get("status") == "passed" for id in ids)


def gpu_named(seen: Situation, device: str | None) -> Gpu:
    """The record of this device. One that is not usable gets a record with only its name."""
    return usable(seen).get(device or "") or Gpu(device or "")


def usable_addresses(seen: Situation) -> list[str]:
    """The PCI address of each usable device. A partitioned GPU's comes several times."""
    return list(_addresses(seen).values())


def _addresses(seen: Situation) -> dict[str, str]:
    found = {gpu["name"]: gpu["pci"] for gpu in seen.native.get("devices", ()) if "pci" in gpu}
    topology = layers.in_kfd(seen)
    if not found and seen.accelerator == "rocm" and len(topology) == len(seen.gpus):
        found = {gpu["name"]: node["pci"] for gpu, node in zip(seen.gpus, topology, strict=True)}
    return {name: pci.parent(address) for name, address in found.items()}


def _read_again(seen: Situation, before: GpuReadings) -> GpuReadings:
    listed = seen.monitor_after.get("gpus", ()) if before else ()
    same = [gpu for gpu in listed if "pci" in gpu and gpu["pci"] == before.get("pci")]
    # A sick one is known by its index alone.
    same += [
        gpu for gpu in listed if not ("pci" in gpu and "pci" in before) and gpu["index"] == before["index"]
    ]
    return same[0] if same else {}

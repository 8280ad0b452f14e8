"""One record for each usable device, joined from the compute driver, the topology and the monitor."""

from typing import NamedTuple

from gpu_validate.judge import layers
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.facts.monitor import GpuReadings
from gpu_validate_suites.probes.machine import pci


class Gpu(NamedTuple):
    name: str  # cuda:0
    pci: str | None  # a partition or a MIG instance has its parent's
    before: GpuReadings  # what the monitor read before the run; empty if it read nothing
    after: GpuReadings

    @property
    def label(self) -> str:
        """The name with the PCI address, which stays the same when the numbering changes."""
        return f"{self.name} ({self.pci})" if self.pci else self.name


def usable(seen: Situation) -> dict[str, Gpu]:
    """The record of each usable device, by its name."""
    listed = seen.monitor.get("gpus", ())
    by_address = {gpu["pci"]: gpu for gpu in listed if "pci" in gpu}
    # A lost GPU cannot say where it is, so it stands for a device that nothing else answers for.
    lost = [gpu for gpu in listed if layers.is_lost(gpu) and "pci" not in gpu]
    found = {gpu["name"]: Gpu(gpu["name"], None, {}, {}) for gpu in seen.gpus}
    for name, address in _addresses(seen).items():
        before = by_address.get(address) or (lost.pop(0) if lost else {})
        found[name] = Gpu(name, address, before, _read_again(seen, before))
    return found


def gpu_named(seen: Situation, device: str | None) -> Gpu:
    """The record of this device. One that is not usable gets a record with only its name."""
    return usable(seen).get(device or "") or Gpu(device or "", None, {}, {})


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
    same += [gpu for gpu in listed if "pci" not in gpu and gpu["index"] == before["index"]]  # a lost one
    return same[0] if same else {}

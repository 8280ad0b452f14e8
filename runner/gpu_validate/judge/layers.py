"""What each layer under the compute driver shows, and which of those GPUs are the target's to answer for."""

from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.facts.machine import KfdGpu, ModuleGpu, PciGpu
from gpu_validate_suites.contract.facts.monitor import GpuReadings
from gpu_validate_suites.probes import pci

NVML_NO_PERMISSION, NVML_GPU_LOST, NVML_MISMATCH = 4, 15, 18


def on_the_bus(seen: Situation, vendor: str) -> list[PciGpu]:
    return [gpu for gpu in seen.machine.get("pci", ()) if gpu["vendor"] == vendor]


def is_confined(seen: Situation) -> bool:
    """Whether the machine may have GPUs that are someone else's."""
    errors = [node["error"] for node in seen.machine.get("nodes", {}).values()]
    return bool(seen.machine.get("container") or seen.machine.get("slurm") or "EPERM" in errors)


def is_granted(seen: Situation, path: str | None) -> bool:
    node = seen.machine.get("nodes", {}).get(path or "")
    return node is not None and node["error"] != "EPERM"


def in_nvidia_module(seen: Situation) -> list[ModuleGpu]:
    gpus = seen.machine.get("nvidia_module", {}).get("gpus", ())
    confined = is_confined(seen)
    return [gpu for gpu in gpus if not gpu["excluded"] and (not confined or is_granted(seen, gpu["node"]))]


def in_kfd(seen: Situation) -> list[KfdGpu]:
    confined = is_confined(seen)
    return [gpu for gpu in seen.machine.get("kfd", ()) if not confined or is_granted(seen, gpu["render"])]


def in_nvml(seen: Situation) -> list[GpuReadings]:
    gpus = seen.monitor.get("gpus", ()) if seen.monitor.get("source") == "NVML" else ()
    return [gpu for gpu in gpus if gpu["errors"].get("handle", {"code": 0})["code"] != NVML_NO_PERMISSION]


def count_before_masks(seen: Situation) -> int | None:
    if seen.driver_vendor == "rocm":
        return len(in_kfd(seen)) or None
    return len(in_nvml(seen)) or len(in_nvidia_module(seen)) or None


def is_lost(gpu: GpuReadings) -> bool:
    return any(error["code"] == NVML_GPU_LOST for error in gpu["errors"].values())


def addresses(seen: Situation) -> dict[str, str]:
    """The PCI address of each usable device that has one. Partitions and MIG instances give their
    parent's."""
    found = {gpu["name"]: gpu["pci"] for gpu in seen.native.get("devices", ()) if "pci" in gpu}
    topology = in_kfd(seen)
    if not found and seen.accelerator == "rocm" and len(topology) == len(seen.gpus):
        found = {gpu["name"]: node["pci"] for gpu, node in zip(seen.gpus, topology, strict=True)}
    return {name: pci.parent(address) for name, address in found.items()}


def readings(seen: Situation) -> dict[str, GpuReadings]:
    """What the monitor read before the run, by device."""
    gpus = seen.monitor.get("gpus", ())
    by_address = {gpu["pci"]: gpu for gpu in gpus if "pci" in gpu}
    # A lost GPU cannot say where it is, so it stands for a device that nothing else answers for.
    lost = [gpu for gpu in gpus if is_lost(gpu) and "pci" not in gpu]
    found = {}
    for name, address in addresses(seen).items():
        if address in by_address or lost:
            found[name] = by_address.get(address) or lost.pop(0)
    return found


def label(seen: Situation, device: str) -> str:
    """cuda:1 is whichever GPU comes second today. The address is the one to pull."""
    address = addresses(seen).get(device)
    return f"{device} ({address})" if address else device


def count(number: int, noun: str = "GPU") -> str:
    return f"{number} {noun}{'s' * (number != 1)}"

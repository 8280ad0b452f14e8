"""What each layer under the compute driver shows, and which of those GPUs are the target's to answer for."""

from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.drivers import NvmlCode
from gpu_validate_suites.contract.facts.machine import KfdGpu, ModuleGpu, PciGpu
from gpu_validate_suites.contract.facts.monitor import GpuReadings
from gpu_validate_suites.probes.gpu.kfd import BEFORE_ROCM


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
    gpus = [gpu for gpu in seen.machine.get("kfd", ()) if not confined or is_granted(seen, gpu["render"])]
    usable = {gpu.get("pci") for gpu in seen.native.get("devices", ())}
    return [gpu for gpu in gpus if gpu["pci"] in usable or not BEFORE_ROCM.fullmatch(gpu["arch"])] or gpus


def in_nvml(seen: Situation) -> list[GpuReadings]:
    gpus = seen.monitor.get("gpus", ()) if seen.monitor.get("source") == "NVML" else ()
    return [gpu for gpu in gpus if gpu["errors"].get("handle", {"code": 0})["code"] != NvmlCode.NO_PERMISSION]


def count_before_masks(seen: Situation) -> int | None:
    if seen.driver_vendor == "rocm":
        return len(in_kfd(seen)) or None
    return len(in_nvml(seen)) or len(in_nvidia_module(seen)) or None

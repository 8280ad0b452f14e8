"""The PCI bus, the kernel, NVML and each framework agree with the compute driver on which GPUs there are."""

from collections.abc import Iterator, Sequence

from gpu_validate.judge import layers
from gpu_validate.judge.gpus import usable_addresses
from gpu_validate.judge.inspections.results import failed, passed, skipped
from gpu_validate.judge.knowledge.nvml_codes import FAULTS, worded
from gpu_validate.judge.masks import masks
from gpu_validate.judge.situation import VENDORS, Situation
from gpu_validate.report.words import count
from gpu_validate_suites.contract.drivers import NVML_LACKS, NvmlCode
from gpu_validate_suites.contract.frameworks import FRAMEWORKS
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Result
from gpu_validate_suites.probes.machine import pci


def inspect(seen: Situation) -> Iterator[Result]:
    if not seen.uses_hardware or seen.accelerator not in (*VENDORS, "gpu"):
        return
    if error := seen.monitor.get("error"):
        id, code = CheckId("devices.monitor"), error["code"]
        if code in (*FAULTS, NvmlCode.LIB_RM_VERSION_MISMATCH):
            yield failed(id, "monitor", worded(error))
        elif (
            code not in (*NVML_LACKS, NvmlCode.LIBRARY_NOT_FOUND)
            and seen.gpus
            and not seen.machine.get("tegra")
        ):
            yield {**skipped(id, worded(error)), "kind": "monitor-error"}
    if not seen.gpus or not seen.machine:
        return
    yield _bus(seen)
    if seen.accelerator == "cuda":
        yield _nvidia_module(seen)
        yield _nvml(seen)
    else:
        yield _kfd(seen)
    if seen.native.get("devices"):
        yield from (_framework(seen, name) for name, facts in seen.gpu_builds.items() if facts.get("devices"))


def _bus(seen: Situation) -> Result:
    id, gpus = CheckId("devices.layers", "pci"), layers.on_the_bus(seen, seen.accelerator)
    if not gpus:
        return skipped(id, "the PCI bus shows no GPU here, as under WSL, on Tegra or in a sandbox")
    message = f"{count(len(gpus), 'GPU')} on the PCI bus"
    if layers.is_confined(seen):
        return passed(id, f"{message}; only those that were granted are judged")
    # A GPU that the kernel's driver has taken is for the next layer to account for.
    module = seen.machine.get("nvidia_module", {}).get("gpus", ())
    taken = {pci.parent(gpu["pci"]) for gpu in seen.machine.get("kfd", ())} | {gpu["pci"] for gpu in module}
    taken |= {*usable_addresses(seen), *(gpu.get("pci", "") for gpu in layers.in_nvml(seen))}
    idle = [
        f"{gpu['address']} ({gpu['driver'] or 'no driver'})"
        for gpu in gpus
        if gpu["address"] not in taken and not gpu["integrated"] and not pci.is_reserved(gpu)
        if gpu["driver"] != "radeon"  # which drives only cards from before ROCm
    ]
    if idle and len(gpus) > len(seen.gpus) - _partitions(seen) and not masks(seen, None):
        return failed(id, "gpu-count", f"{message}, and the driver lacks {', '.join(idle)}", layer="pci")
    return passed(id, message)


def _partitions(seen: Situation) -> int:
    """How many more devices there are than GPUs behind them."""
    found = usable_addresses(seen)
    return len(found) - len(set(found))


def _nvidia_module(seen: Situation) -> Result:
    gpus = layers.in_nvidia_module(seen)
    if not gpus:
        return skipped(
            CheckId("devices.layers", "driver"), "/proc/driver/nvidia lists no GPU that was granted"
        )
    listed, in_nvml = [gpu["pci"] for gpu in gpus], layers.in_nvml(seen)
    if not in_nvml:
        return _against_usable(seen, "driver", "the kernel module", listed)
    message = f"the kernel module lists {count(len(gpus), 'GPU')}"
    if len(in_nvml) < len(gpus) and not masks(seen, None):
        absent = ", ".join(sorted(set(listed) - {gpu.get("pci") for gpu in in_nvml}))
        message += f", and NVML {len(in_nvml)}: {absent} did not start"
        return failed(CheckId("devices.layers", "driver"), "gpu-count", message, layer="driver")
    return passed(CheckId("devices.layers", "driver"), message)


def _nvml(seen: Situation) -> Result:
    id, gpus = CheckId("devices.layers", "nvml"), layers.in_nvml(seen)
    if "gpus" not in seen.monitor or seen.machine.get("tegra"):
        return skipped(id, "NVML does not list this machine's GPUs")
    usable = len(seen.gpus) - _partitions(seen)
    if len(gpus) < usable:
        return failed(
            id, "gpu-count", f"NVML lists {count(len(gpus), 'GPU')}, and CUDA {usable}", layer="nvml"
        )
    if any(gpu.get("mig") for gpu in gpus):
        return passed(id, f"NVML lists {count(len(gpus), 'GPU')}; under MIG a process sees only some")
    return _against_usable(seen, "nvml", "NVML", [gpu.get("pci", f"GPU {gpu['index']}") for gpu in gpus])


def _kfd(seen: Situation) -> Result:
    gpus = layers.in_kfd(seen)
    if not gpus:
        return skipped(CheckId("devices.layers", "kfd"), "the KFD topology lists no GPU that was granted")
    usable = usable_addresses(seen)
    # HIP passes over integrated graphics that it does not support.
    listed = [gpu["pci"] for gpu in gpus if not gpu["integrated"] or gpu["pci"] in usable]
    return _against_usable(seen, "kfd", "the KFD topology", listed)


def _against_usable(seen: Situation, layer: str, name: str, listed: Sequence[str]) -> Result:
    id, message = CheckId("devices.layers", layer), f"{name} lists {count(len(listed), 'GPU')}"
    applied = masks(seen, len(listed))
    if applied:
        message += f", of which {applied[-1].variable} leaves {applied[-1].shown}"
    if len(seen.gpus) >= min([len(listed), *(mask.shown for mask in applied)]):
        return passed(id, message)
    usable = usable_addresses(seen)
    absent = [address for address in listed if pci.parent(address) not in usable]
    message += f", and only {len(seen.gpus)} can be used"
    if usable and absent and not applied:
        message += f": not {', '.join(absent)}"
    return failed(id, "gpu-count", message, layer="compute")


def _framework(seen: Situation, name: str) -> Result:
    id, native = CheckId("devices.layers", name), seen.native["devices"]
    found, fewest = len(seen.frameworks[name]["devices"]), len(native)
    if smallest := FRAMEWORKS[name].least_multiprocessors:
        sizes = [gpu.get("multiprocessors", 0) for gpu in native]
        least = min(smallest, max(sizes))
        fewest = sum(
            size >= least and not gpu.get("integrated") for size, gpu in zip(sizes, native, strict=True)
        )
    message = f"{name} lists {count(found, 'GPU')}"
    if fewest <= found <= len(native):
        return passed(
            id, message + ("" if found == len(native) else ", and ignores the small ones"), backend=name
        )
    return failed(
        id, "gpu-count", f"{message}, and the driver {len(native)}", backend=name, layer="framework"
    )

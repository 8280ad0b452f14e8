"""NVIDIA's management library. Nothing here changes a setting."""

from __future__ import annotations

import ntpath
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any, Callable, Iterable, cast

from gpu_validate_suites.contract.drivers import COMPUTE_MODES, NvmlCode
from gpu_validate_suites.contract.facts.monitor import (
    GpuReadings,
    NvmlFacts,
    Process,
    RemappedRows,
    RetiredPages,
)
from gpu_validate_suites.contract.messages import Publish
from gpu_validate_suites.contract.outcomes import DriverError
from gpu_validate_suites.probes.libraries.loaded import mapped_libraries
from gpu_validate_suites.probes.machine import pcie

POLLS = 5  # of the clock reasons, since one that shows once may be a blip
POLL_INTERVAL = 0.02

ECC_CORRECTED, ECC_UNCORRECTED, ECC_VOLATILE = 0, 1, 0
RETIREMENT_CAUSES = (0, 1)
CORE_SENSOR, SLOWDOWN_THRESHOLD, SM_CLOCK = 0, 1, 1

Handle = Any


def read(publish: Publish[NvmlFacts]) -> None:
    """Publish `NvmlFacts`, part by part: a sick GPU can make any call hang."""
    try:
        try:
            _call("Init")
        finally:
            for path in mapped_libraries():
                if "libnvidia-ml.so" in path:
                    publish({"library": path})
        publish({"driver": _call("SystemGetDriverVersion")})
        count = _call("DeviceGetCount")
    except DriverError as error:
        publish({"error": error.fact})
        return
    gpus = [_read_gpu("Index", index, READERS) for index in range(count)]
    for _ in range(POLLS - 1):
        time.sleep(POLL_INTERVAL)
        for index, gpu in enumerate(gpus):
            if "clock_reasons" in gpu:
                gpu["clock_reasons"] += _read_gpu("Index", index, ["clock_reasons"]).get("clock_reasons", [])
    publish({"gpus": [{"index": index, **gpu} for index, gpu in enumerate(gpus)]})
    with suppress(DriverError):
        _call("Shutdown")


def sample(pci: str, keys: Iterable[str]) -> GpuReadings:
    """A few readings of one GPU, cheaply. Without NVML there are none."""
    return _read_gpu("PciBusId", pci, keys) if _available() else {}


@lru_cache(maxsize=None)
def _available() -> bool:
    try:
        _call("Init")
    except (ImportError, DriverError):
        return False
    return True


def _call(name: str, *arguments: object) -> Any:
    import pynvml

    if not hasattr(pynvml, f"nvml{name}"):
        raise DriverError(f"nvml{name}", NvmlCode.FUNCTION_NOT_FOUND.value, "NVML_ERROR_FUNCTION_NOT_FOUND")
    try:
        return getattr(pynvml, f"nvml{name}")(*arguments)
    except pynvml.NVMLError as error:
        raise DriverError(f"nvml{name}", error.value, _constant("NVML_ERROR_", error.value)) from None


def _constant(prefix: str, value: int) -> str:
    import pynvml

    names = (name for name, each in vars(pynvml).items() if name.startswith(prefix) and each == value)
    return next(names, f"{prefix}UNKNOWN")


def _read_gpu(by: str, which: object, keys: Iterable[str]) -> GpuReadings:
    gpu: dict[str, Any] = {"unsupported": [], "errors": {}}
    try:
        handle = _call(f"DeviceGetHandleBy{by}", which)
    except DriverError as error:
        gpu["errors"]["handle"] = error.fact
        return cast(GpuReadings, gpu)
    for key in keys:
        try:
            gpu[key] = READERS[key](handle)
        except DriverError as error:
            if error.code in (NvmlCode.NOT_SUPPORTED, NvmlCode.NO_PERMISSION, NvmlCode.FUNCTION_NOT_FOUND):
                gpu["unsupported"].append(key)
            else:
                gpu["errors"][key] = error.fact
    return cast(GpuReadings, gpu)


def _getter(name: str, *arguments: object, then: Callable[[Any], object] = int) -> Callable[[Handle], Any]:
    return lambda handle: then(_call(f"DeviceGet{name}", handle, *arguments))


def _pci(handle: Handle) -> str:
    info = _call("DeviceGetPciInfo", handle)
    return f"{info.domain:04x}:{info.bus:02x}:{info.device:02x}.0"


def _brand(code: int) -> str:
    return _constant("NVML_BRAND_", code)[len("NVML_BRAND_") :].lower()


def _mig_instances(handle: Handle) -> list[str]:
    uuids = []
    for index in range(_call("DeviceGetMaxMigDeviceCount", handle) if READERS["mig"](handle) else 0):
        try:
            uuids.append(_call("DeviceGetUUID", _call("DeviceGetMigDeviceHandleByIndex", handle, index)))
        except DriverError as error:
            if error.code != NvmlCode.NOT_FOUND:
                raise
    return uuids


def _remapped_rows(handle: Handle) -> RemappedRows:
    corrected, uncorrected, pending, failed = _call("DeviceGetRemappedRows", handle)
    return {
        "corrected": corrected,
        "uncorrected": uncorrected,
        "pending": bool(pending),
        "failed": bool(failed),
    }


def _retired_pages(handle: Handle) -> RetiredPages:
    count = sum(len(_call("DeviceGetRetiredPages", handle, cause)) for cause in RETIREMENT_CAUSES)
    return {
        "count": count,
        "pending": bool(_call("DeviceGetRetiredPagesPendingStatus", handle)),
        "failed": False,
    }


def _clock_reasons(handle: Handle) -> list[int]:
    try:
        return [_call("DeviceGetCurrentClocksEventReasons", handle)]
    except DriverError as error:
        if error.code != NvmlCode.FUNCTION_NOT_FOUND:
            raise
    return [_call("DeviceGetCurrentClocksThrottleReasons", handle)]  # its name before driver 535


def _link_width_max(handle: Handle) -> int:
    """NVML gives the card's width even in a narrower slot."""
    width: int = _call("DeviceGetMaxPcieLinkWidth", handle)
    return min(width, pcie.link(_pci(handle)).get("link_width_max", width))


def _processes(handle: Handle) -> list[Process]:
    processes: list[Process] = []
    for each in _call("DeviceGetComputeRunningProcesses", handle):
        processes.append({"pid": each.pid, "name": None, "memory": each.usedGpuMemory})
        with suppress(DriverError, UnicodeError):  # it may have ended, or be outside this container
            # It is a path, or with some drivers the whole command line, and may be another user's.
            program = _call("SystemGetProcessName", each.pid).partition(" ")[0]
            processes[-1]["name"] = ntpath.basename(program)  # which takes either kind of slash
    return processes


READERS: dict[str, Callable[[Handle], Any]] = {
    "model": _getter("Name", then=str),
    "uuid": _getter("UUID", then=str),
    "pci": _pci,
    "brand": _getter("Brand", then=_brand),
    "memory_total": _getter("MemoryInfo", then=lambda memory: memory.total),
    "memory_free": _getter("MemoryInfo", then=lambda memory: memory.free),
    "mig": _getter("MigMode", then=lambda modes: bool(modes[0])),
    "mig_instances": _mig_instances,
    "compute_mode": _getter("ComputeMode", then=dict(enumerate(COMPUTE_MODES)).get),
    "display_active": _getter("DisplayActive", then=bool),
    "ecc_corrected": _getter("TotalEccErrors", ECC_CORRECTED, ECC_VOLATILE),
    "ecc_uncorrected": _getter("TotalEccErrors", ECC_UNCORRECTED, ECC_VOLATILE),
    "remapped_rows": _remapped_rows,
    "retired_pages": _retired_pages,
    "clock_reasons": _clock_reasons,
    "clock": _getter("ClockInfo", SM_CLOCK),
    "temperature": _getter("Temperature", CORE_SENSOR),
    "temperature_limit": _getter("TemperatureThreshold", SLOWDOWN_THRESHOLD),
    "power": _getter("PowerUsage", then=lambda milliwatts: milliwatts / 1000),
    "power_limit": _getter("EnforcedPowerLimit", then=lambda milliwatts: milliwatts / 1000),
    "link_gen": _getter("CurrPcieLinkGeneration"),
    "link_gen_max": _getter("MaxPcieLinkGeneration"),
    "link_width": _getter("CurrPcieLinkWidth"),
    "link_width_max": _link_width_max,
    "processes": _processes,
}

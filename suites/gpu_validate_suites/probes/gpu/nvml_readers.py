"""How each of `GpuReadings` is had from NVML."""

from __future__ import annotations

import ntpath
from contextlib import suppress
from typing import Any, Callable

from gpu_validate_suites.contract.drivers import COMPUTE_MODES, NvmlCode
from gpu_validate_suites.contract.facts.monitor import Process, RemappedRows, RetiredPages
from gpu_validate_suites.contract.outcomes import DriverError
from gpu_validate_suites.probes.gpu import nvlink
from gpu_validate_suites.probes.gpu.nvml_calls import (
    Handle,
    call,
    constant,
    failure,
    field,
    if_offered,
    structure,
)
from gpu_validate_suites.probes.machine import pcie

ECC_CORRECTED, ECC_UNCORRECTED, ECC_VOLATILE, ECC_AGGREGATE = 0, 1, 0, 1
RETIREMENT_CAUSES = (0, 1)
CORE_SENSOR, SLOWDOWN_THRESHOLD, MEMORY_THRESHOLD, SM_CLOCK = 0, 1, 2, 1
PASS_THROUGH = 1
MEMORY_TEMPERATURE, SLOWDOWN_MARGIN, RESET_STATUS, RECOVERY_ACTION = 82, 194, 226, 230  # fields
LOWEST_LIMIT = 50  # Celsius; less is a margin, which some drivers give in a threshold's place


def _getter(name: str, *arguments: object, then: Callable[[Any], object] = int) -> Callable[[Handle], Any]:
    return lambda handle: then(call(f"DeviceGet{name}", handle, *arguments))


def _pci(handle: Handle) -> str:
    info = call("DeviceGetPciInfo", handle)
    return f"{info.domain:04x}:{info.bus:02x}:{info.device:02x}.0"


def _brand(code: int) -> str:
    return constant("NVML_BRAND_", code)[len("NVML_BRAND_") :].lower()


def _mig_instances(handle: Handle) -> list[str]:
    uuids = []
    for index in range(call("DeviceGetMaxMigDeviceCount", handle) if READERS["mig"](handle) else 0):
        try:
            uuids.append(call("DeviceGetUUID", call("DeviceGetMigDeviceHandleByIndex", handle, index)))
        except DriverError as error:
            if error.code != NvmlCode.NOT_FOUND:
                raise
    return uuids


def _remapped_rows(handle: Handle) -> RemappedRows:
    corrected, uncorrected, pending, failed = call("DeviceGetRemappedRows", handle)
    return {
        "corrected": corrected,
        "uncorrected": uncorrected,
        "pending": bool(pending),
        "failed": bool(failed),
    }


def _retired_pages(handle: Handle) -> RetiredPages:
    count = sum(len(call("DeviceGetRetiredPages", handle, cause)) for cause in RETIREMENT_CAUSES)
    return {
        "count": count,
        "pending": bool(call("DeviceGetRetiredPagesPendingStatus", handle)),
        "failed": False,
    }


def _clock_reasons(handle: Handle) -> list[int]:
    try:
        return [call("DeviceGetCurrentClocksEventReasons", handle)]
    except DriverError as error:
        if error.code != NvmlCode.FUNCTION_NOT_FOUND:
            raise
    return [call("DeviceGetCurrentClocksThrottleReasons", handle)]  # its name before driver 535


def _temperature_limit(handle: Handle) -> int:
    """From Ada on, a limit is a value of the margin, which counts down as the GPU heats up."""
    with if_offered():
        margin = call("DeviceGetMarginTemperature", handle)
        if margin > 0:  # some cool GPUs say 0
            degrees = call("DeviceGetTemperature", handle, CORE_SENSOR)
            return int(degrees + margin - field(handle, SLOWDOWN_MARGIN))
    return _threshold(handle, SLOWDOWN_THRESHOLD)


def _threshold(handle: Handle, which: int) -> int:
    degrees: int = call("DeviceGetTemperatureThreshold", handle, which)
    if not LOWEST_LIMIT <= degrees < 1 << 31:
        raise failure("DeviceGetTemperatureThreshold", NvmlCode.NOT_SUPPORTED)
    return degrees


def _recovery_action(handle: Handle) -> int:
    with if_offered():
        return field(handle, RECOVERY_ACTION)
    return field(handle, RESET_STATUS)  # in older drivers; 1 is a reset here too


def _sram_worn(handle: Handle) -> bool:
    status = structure("DeviceGetSramEccErrorStatus", handle, "c_nvmlEccSramErrorStatus_v1_t")
    return bool(status.bThresholdExceeded)


def _passed_through(handle: Handle) -> bool:
    return bool(call("DeviceGetVirtualizationMode", handle) == PASS_THROUGH)


def _link_width_max(handle: Handle) -> int:
    """NVML gives the card's width even in a narrower slot."""
    width: int = call("DeviceGetMaxPcieLinkWidth", handle)
    return min(width, pcie.link(_pci(handle)).get("link_width_max", width))


def _processes(handle: Handle) -> list[Process]:
    processes: list[Process] = []
    for each in call("DeviceGetComputeRunningProcesses", handle):
        processes.append({"pid": each.pid, "name": None, "memory": each.usedGpuMemory})
        with suppress(DriverError):  # it may have ended, or be outside this container
            # It is a path, or with some drivers the whole command line, and may be another user's.
            program = call("SystemGetProcessName", each.pid).partition(" ")[0]
            processes[-1]["name"] = ntpath.basename(program)  # which takes either kind of slash
    return processes


READERS: dict[str, Callable[[Handle], Any]] = {
    "model": _getter("Name", then=str),
    "uuid": _getter("UUID", then=str),
    "pci": _pci,
    "serial": _getter("Serial", then=str),
    "vbios": _getter("VbiosVersion", then=str),
    "brand": _getter("Brand", then=_brand),
    "passed_through": _passed_through,
    "numa_node": lambda handle: pcie.numa_node(_pci(handle)),
    "memory_total": _getter("MemoryInfo", then=lambda memory: memory.total),
    "memory_free": _getter("MemoryInfo", then=lambda memory: memory.free),
    "mig": _getter("MigMode", then=lambda modes: bool(modes[0])),
    "mig_instances": _mig_instances,
    "compute_mode": _getter("ComputeMode", then=dict(enumerate(COMPUTE_MODES)).get),
    "display_active": _getter("DisplayActive", then=bool),
    "recovery_action": _recovery_action,
    "inforom_valid": lambda handle: call("DeviceValidateInforom", handle) is None,
    "ecc": _getter("EccMode", then=lambda modes: bool(modes[0])),
    "ecc_corrected": _getter("TotalEccErrors", ECC_CORRECTED, ECC_VOLATILE),
    "ecc_uncorrected": _getter("TotalEccErrors", ECC_UNCORRECTED, ECC_VOLATILE),
    "ecc_uncorrected_ever": _getter("TotalEccErrors", ECC_UNCORRECTED, ECC_AGGREGATE),
    "sram_worn": _sram_worn,
    "unrepairable": _getter("UnrepairableMemoryFlag_v1", then=bool),
    "repair_pending": _getter("RepairStatus", then=any),
    "remapped_rows": _remapped_rows,
    "retired_pages": _retired_pages,
    "clock_reasons": _clock_reasons,
    "clock": _getter("ClockInfo", SM_CLOCK),
    "clock_max": _getter("MaxClockInfo", SM_CLOCK),
    "temperature": _getter("Temperature", CORE_SENSOR),
    "temperature_limit": _temperature_limit,
    "memory_temperature": lambda handle: field(handle, MEMORY_TEMPERATURE),
    "memory_temperature_limit": lambda handle: _threshold(handle, MEMORY_THRESHOLD),
    "power": _getter("PowerUsage", then=lambda milliwatts: milliwatts / 1000),
    "power_limit": _getter("EnforcedPowerLimit", then=lambda milliwatts: milliwatts / 1000),
    "link_gen": _getter("CurrPcieLinkGeneration"),
    "link_gen_max": _getter("MaxPcieLinkGeneration"),
    "link_width": _getter("CurrPcieLinkWidth"),
    "link_width_max": _link_width_max,
    "card_width": _getter("MaxPcieLinkWidth"),
    "slot_known": lambda handle: pcie.slot_is_known(_pci(handle)),
    "link_replays": _getter("PcieReplayCounter"),
    "c2c": _getter("C2cModeInfoV", then=lambda mode: bool(mode.isC2cEnabled)),
    "peer_links": nvlink.links,
    "fabric": nvlink.fabric,
    "processes": _processes,
}

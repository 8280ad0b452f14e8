"""A GPU's NVLinks, and its place in an NVSwitch fabric, from NVML."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Iterator

from gpu_validate_suites.contract.drivers import NVML_LACKS, NvmlCode
from gpu_validate_suites.contract.facts.monitor import (
    FABRIC_COMPLETED,
    NO_FABRIC,
    Fabric,
    LinkErrors,
    PeerLinks,
)
from gpu_validate_suites.contract.outcomes import DriverError
from gpu_validate_suites.probes.gpu.nvml_calls import Handle, call, failure, field, structure

MOST_LINKS = 36
REPLAYS, RECOVERIES, FLIT_CRC, DATA_CRC = range(4)  # counters up to Hopper
SWITCH_LINKS, RECOVERY_EVENTS, EFFECTIVE_ERRORS = 147, 215, 219  # fields; the last two from Blackwell on


def links(handle: Handle) -> PeerLinks:
    states = {}
    for link in range(MOST_LINKS):
        with _if_it_has_one():
            states[link] = bool(call("DeviceGetNvLinkState", handle, link))
    if not states:
        raise failure("DeviceGetNvLinkState", NvmlCode.NOT_SUPPORTED)
    active = [link for link in states if states[link]]
    found: PeerLinks = {"active": len(active), "down": [link for link in states if not states[link]]}
    with _if_it_has_one():
        found["switched"] = bool(field(handle, SWITCH_LINKS))
    with _if_it_has_one():
        found["errors"] = _counters(handle, active)
    if "errors" not in found:
        with _if_it_has_one():
            found["errors"] = {
                "corrected": sum(field(handle, EFFECTIVE_ERRORS, link) for link in active),
                "recoveries": sum(field(handle, RECOVERY_EVENTS, link) for link in active),
            }
    return found


def _counters(handle: Handle, active: list[int]) -> LinkErrors:
    def total(counter: int) -> int:
        return sum(call("DeviceGetNvLinkErrorCounter", handle, link, counter) for link in active)

    errors: LinkErrors = {"recoveries": total(RECOVERIES), "corrected": total(REPLAYS)}
    for counter in (FLIT_CRC, DATA_CRC):
        with _if_it_has_one():
            errors["corrected"] += total(counter)
    return errors


def fabric(handle: Handle) -> Fabric:
    try:
        info = structure("DeviceGetGpuFabricInfoV", handle, "c_nvmlGpuFabricInfoV_t")
    except DriverError as error:
        if error.code not in NVML_LACKS:
            raise
        info = structure("DeviceGetGpuFabricInfo", handle, "c_nvmlGpuFabricInfo_t")  # before driver 550
    if info.state == NO_FABRIC:
        raise failure("DeviceGetGpuFabricInfo", NvmlCode.NOT_SUPPORTED)
    status = info.status if info.state == FABRIC_COMPLETED else 0
    return {"state": info.state, "status": status, "health": getattr(info, "healthMask", 0)}


@contextmanager
def _if_it_has_one() -> Iterator[None]:
    """Pass over a link or a counter that the GPU does not have."""
    try:
        yield
    except DriverError as error:
        if error.code not in (*NVML_LACKS, NvmlCode.INVALID_ARGUMENT):
            raise

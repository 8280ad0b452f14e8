"""A GPU's NVLinks, and its place in an NVSwitch fabric, from NVML."""

from __future__ import annotations

from gpu_validate_suites.contract.drivers import NvmlCode
from gpu_validate_suites.contract.facts.monitor import (
    FABRIC_COMPLETED,
    NO_FABRIC,
    Fabric,
    LinkErrors,
    PeerLinks,
)
from gpu_validate_suites.probes.gpu.nvml_calls import Handle, call, failure, field, if_offered, structure

MOST_LINKS = 36
_NO_SUCH_LINK = NvmlCode.INVALID_ARGUMENT  # or no such counter
REPLAYS, RECOVERIES, FLIT_CRC, DATA_CRC = range(4)  # counters up to Hopper
SWITCH_LINKS, RECOVERY_EVENTS, EFFECTIVE_ERRORS = 147, 215, 219  # fields; the last two from Blackwell on


def links(handle: Handle) -> PeerLinks:
    states = {}
    for link in range(MOST_LINKS):
        with if_offered(_NO_SUCH_LINK):
            states[link] = bool(call("DeviceGetNvLinkState", handle, link))
    if not states:
        raise failure("DeviceGetNvLinkState", NvmlCode.NOT_SUPPORTED)
    active = [link for link in states if states[link]]
    found: PeerLinks = {"active": len(active), "down": [link for link in states if not states[link]]}
    with if_offered(_NO_SUCH_LINK):
        found["switched"] = bool(field(handle, SWITCH_LINKS))
    with if_offered(_NO_SUCH_LINK):
        found["errors"] = _counters(handle, active)
    if "errors" not in found:
        with if_offered(_NO_SUCH_LINK):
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
        with if_offered(_NO_SUCH_LINK):
            errors["corrected"] += total(counter)
    return errors


def fabric(handle: Handle) -> Fabric:
    info = None
    with if_offered():
        info = structure("DeviceGetGpuFabricInfoV", handle, "c_nvmlGpuFabricInfoV_t")
    if info is None:
        info = structure("DeviceGetGpuFabricInfo", handle, "c_nvmlGpuFabricInfo_t")  # before driver 550
    if info.state == NO_FABRIC:
        raise failure("DeviceGetGpuFabricInfo", NvmlCode.NOT_SUPPORTED)
    status = info.status if info.state == FABRIC_COMPLETED else 0
    return {"state": info.state, "status": status, "health": getattr(info, "healthMask", 0)}

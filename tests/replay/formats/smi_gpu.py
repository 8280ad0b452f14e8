"""One GPU of nvidia-smi's tree, as the readings of the simulated NVML."""

import re

from tests.replay.formats import smi_values
from tests.replay.formats.smi_values import Refused, choice, flag, number, optional, text
from tests.replay.nvidia import BRANDS, COMPUTE_MODES, SLOWDOWNS, architecture
from tests.replay.recording import NOT_SUPPORTED, RecordedGpu, address
from tests.support.sim import MIB

_GEN, _WIDTH = "pci/pci_gpu_link_info/pcie_gen", "pci/pci_gpu_link_info/link_widths"
_REASONS = {
    "idle": 0x1,
    "applications_clocks_setting": 0x2,
    "sw_power_cap": 0x4,
    "hw_slowdown": 0x8,
    "sync_boost": 0x10,
    "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40,
    "hw_power_brake_slowdown": 0x80,
    "display_clocks?_setting": 0x100,
}
_ACTIONS = {"none": 0, "reset": 1, "gpu reset": 1, "reboot": 2, "node reboot": 2, "drain p2p": 3}
_ACTIONS |= {"drain and reset": 4, "recover imex domain": 5}
_FABRIC_STATES = {"not started": 1, "in progress": 2, "completed": 3}
_FABRIC_FLAGS = {"route_recovery_in_progress": 2, "route_unhealthy": 4, "access_timeout_recovery": 6}
_CONFIGURATIONS = ("none", "guid", "chassis", "partition", "nvlink", "firmware|fw", "location")  # from 1 on


def read(gpu):
    recorded = RecordedGpu(
        address(gpu.get("id") or gpu.findtext("pci/pci_bus_id", "")), gpu.findtext("uuid", "").strip() or None
    )
    arch = architecture(gpu.findtext("product_architecture", ""), gpu.findtext("product_name", ""))
    recorded.readings["arch"] = {"arch": arch} if arch else {}
    for name, reader in _READERS.items():
        try:
            recorded.readings[name] = reader(gpu)
        except Refused as refused:
            recorded.readings[name] = refused.code
    return recorded


def _one(name, read, *paths):
    return {name: lambda gpu: {name: read(gpu, *paths)}}


def _uuid(gpu):
    optional(text, gpu, "uuid")  # only for its error
    return {}


def _brand(gpu):
    return {"brand": BRANDS.get(text(gpu, "product_brand").lower().replace(" ", "_"), 0)}


def _mig(gpu):
    return {"mig_instances": len(gpu.findall(".//mig_device"))} if flag(gpu, "mig_mode/current_mig") else {}


def _recovery_action(gpu):
    if (action := optional(choice, gpu, _ACTIONS, "gpu_recovery_action")) is not None:
        return {"recovery_action": action}
    if optional(flag, gpu, "gpu_reset_status/drain_and_reset_recommended"):
        return {"recovery_action": _ACTIONS["drain and reset"]}
    return {"recovery_action": int(flag(gpu, "gpu_reset_status/reset_required"))}


def _inforom(gpu):
    for part in ("img_version", "image_version", "oem_object", "ecc_object"):
        optional(text, gpu, f"inforom_version/{part}")
    return {}


def _ecc_counts(gpu):
    def total(period, old, new):
        """Up to Volta by the number of bits, and since then by the kind of memory."""
        section = f"ecc_errors/{period}"
        tags = [each.tag for each in gpu.findall(f"{section}/*") if re.match(rf"[sd]ram_{new}", each.tag)]
        counts = [optional(number, gpu, f"{section}/{tag}") for tag in tags]
        known = [count for count in counts if count is not None]
        return sum(known) if known else number(gpu, f"{section}/{old}/total")

    return {
        "ecc_corrected": optional(total, "volatile", "single_bit", "correctable", default=0),
        "ecc_uncorrected": total("volatile", "double_bit", "uncorrectable"),
        "ecc_aggregate": optional(total, "aggregate", "double_bit", "uncorrectable", default=0),
    }


def _repairs(gpu):
    channel, tpc = "ecc_errors/channel_repair_pending", "ecc_errors/tpc_repair_pending"
    return {"repair_pending": optional(flag, gpu, tpc) or flag(gpu, channel, tpc)}


def _remapped_rows(gpu):
    return {
        "remapped_corrected": number(gpu, "remapped_rows/remapped_row_corr"),
        "remapped_rows": number(gpu, "remapped_rows/remapped_row_unc"),
        "remap_pending": flag(gpu, "remapped_rows/remapped_row_pending"),
        "remap_failed": flag(gpu, "remapped_rows/remapped_row_failure"),
    }


def _retired_pages(gpu):
    causes = ("multiple_single_bit_retirement", "double_bit_retirement")
    pending = ("retired_pages/pending_retirement", "retired_pages/pending_blacklist")
    return {
        "retired_pages": sum(number(gpu, f"retired_pages/{cause}/retired_count") for cause in causes),
        "retirement_pending": optional(flag, gpu, *pending, default=False),
    }


def _reasons(gpu):
    sections = ("clocks_event_reasons", "clocks_throttle_reasons")
    mask = None
    for entry in (each for section in sections for each in gpu.findall(f"{section}//*")):
        words = (entry.text or "").strip()  # in the text, HW Slowdown has both a value and parts
        if (code := smi_values.code_of(words)) not in (None, NOT_SUPPORTED):
            raise Refused(code)
        for name, bit in _REASONS.items():
            if not code and re.search(f"{name}$", entry.tag):
                mask = (mask or 0) | bit * (words == "Active")
    if mask is None:
        text(gpu, *sections)
        raise Refused(NOT_SUPPORTED)
    return mask


def _under_load(gpu):
    try:
        return number(gpu, "utilization/gpu_util") >= 50 and text(gpu, "performance_state") in (
            "P0",
            "P1",
            "P2",
        )
    except Refused:
        return False


def _clock(gpu):
    """An idle GPU's clock says nothing of it under load, unless something holds it down."""
    clock = number(gpu, "clocks/sm_clock")
    held = _under_load(gpu) or optional(_reasons, gpu, default=0) & SLOWDOWNS
    return {"clock": clock} if held and clock else {}


def _link_gen(gpu):
    generation = number(gpu, f"{_GEN}/current_link_gen")
    return {"link_gen": generation} if _under_load(gpu) else {}


def _temperature_limit(gpu):
    """From Ada on, a limit is the value that the margin has fallen to when it is reached."""
    limit = optional(number, gpu, "temperature/gpu_temp_slow_threshold")
    if limit is None or limit <= 0:
        at_slowdown = optional(number, gpu, "temperature/gpu_temp_slow_tlimit_threshold", default=limit or 0)
        limit = number(gpu, "temperature/gpu_temp") + number(gpu, "temperature/gpu_temp_tlimit") - at_slowdown
    of_memory = optional(number, gpu, "temperature/gpu_temp_max_mem_threshold")
    return {"temperature_limit": limit, "memory_temperature_limit": of_memory}


def _watts(gpu, *tags):
    return number(
        gpu, *(f"{each}/{tag}" for each in ("gpu_power_readings", "power_readings") for tag in tags)
    )


def _fabric(gpu):
    state = choice(gpu, _FABRIC_STATES, "fabric/state")
    status = gpu.findtext("fabric/status", "").strip()
    code = 0 if status in ("Success", "NVML_SUCCESS", "N/A", "") else smi_values.code_of(status) or 999
    return {"fabric_state": state, "fabric_status": code, "fabric_health": _fabric_health(gpu)}


def _fabric_health(gpu):
    """NVML's mask, in which 1 is true, 2 is false and 0 is not supported."""
    mask = optional(choice, gpu, {"degraded": 1, "full": 2}, "fabric/health/bandwidth", default=0)
    for tag, shift in _FABRIC_FLAGS.items():
        mask |= {None: 0, True: 1, False: 2}[optional(flag, gpu, f"fabric/health/{tag}")] << shift
    if words := optional(text, gpu, "fabric/health/incorrect_configuration"):
        known = (at for at, each in enumerate(_CONFIGURATIONS, 1) if re.search(each, words, re.IGNORECASE))
        mask |= next(known, 1 if words == "False" else 15) << 8
    return mask


_READERS = {
    **_one("model", text, "product_name"),
    "uuid": _uuid,
    **_one("serial", text, "serial"),
    **_one("vbios", text, "vbios_version"),
    "brand": _brand,
    "memory": lambda gpu: {"memory": number(gpu, "fb_memory_usage/total") * MIB},
    "passed_through": lambda gpu: {
        "passed_through": text(gpu, "gpu_virtualization_mode/virtualization_mode").lower().startswith("pass")
    },
    **_one("display_active", flag, "display_active"),
    **_one("compute_mode", choice, COMPUTE_MODES, "compute_mode"),
    **_one("c2c", flag, "c2c_mode"),
    "mig": _mig,
    "recovery_action": _recovery_action,
    "inforom": _inforom,
    **_one("ecc", flag, "ecc_mode/current_ecc"),
    "ecc_counts": _ecc_counts,
    "sram": lambda gpu: {"sram_worn": flag(gpu, "ecc_errors/aggregate/sram_threshold_exceeded")},
    **_one("unrepairable", flag, "ecc_errors/unrepairable_memory"),
    "repairs": _repairs,
    "remapped_rows": _remapped_rows,
    "retired_pages": _retired_pages,
    "clock_reasons": lambda gpu: {"clock_reasons": [_reasons(gpu)]},
    "clock": _clock,
    **_one("clock_max", number, "max_clocks/sm_clock"),
    **_one("temperature", number, "temperature/gpu_temp"),
    "temperature_limit": _temperature_limit,
    **_one("memory_temperature", number, "temperature/memory_temp"),
    **_one("power", _watts, "power_draw", "average_power_draw", "instant_power_draw"),
    **_one("power_limit", _watts, "current_power_limit", "enforced_power_limit", "power_limit"),
    "link_gen": _link_gen,
    **_one("link_gen_max", number, f"{_GEN}/max_link_gen"),
    **_one("link_width", number, f"{_WIDTH}/current_link_width"),
    **_one("link_width_max", number, f"{_WIDTH}/max_link_width"),
    **_one("link_replays", number, "pci/replay_counter"),
    "fabric": _fabric,
    "nvswitch": lambda gpu: (
        {"nvswitch": True} if "Switch" in gpu.findtext("platformInfo/peer_type", "") else {}
    ),
}

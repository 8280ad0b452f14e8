"""gpu-validate's own report.json, whose facts have every reading."""

import json
import re

from tests.replay.nvidia import BRANDS, COMPUTE_MODES, SLOWDOWNS
from tests.replay.recording import NOT_SUPPORTED, RecordedGpu, Recording, Unreadable, address

_SAME = ["model", "serial", "vbios", "passed_through", "numa_node", "display_active", "recovery_action"]
_SAME += ["ecc", "ecc_deferred", "unrepairable", "clock_reasons", "clock_max", "temperature", "power"]
_SAME += ["memory_temperature", "power_limit", "link_gen_max", "link_width", "link_replays", "c2c"]
# By the key in the report: the simulator's reading, and its settings from the value and the whole GPU.
_READERS = {key: (key, lambda value, gpu, key=key: {key: value}) for key in _SAME} | {
    "uuid": ("uuid", lambda value, gpu: {}),
    "pci": ("pci", lambda value, gpu: {}),
    "inforom_valid": ("inforom", lambda value, gpu: {}),
    "link_gen": ("link_gen", lambda value, gpu: {}),  # it was idle
    "brand": ("brand", lambda value, gpu: {"brand": BRANDS.get(value, 0)}),
    "memory_total": ("memory", lambda value, gpu: {"memory": value}),
    "mig": ("mig", lambda on, gpu: {"mig_instances": len(gpu.get("mig_instances", ()))} if on else {}),
    "compute_mode": (
        "compute_mode",
        lambda mode, gpu: {"compute_mode": COMPUTE_MODES[mode.replace("-", " ")]},
    ),
    "sram_worn": ("sram", lambda value, gpu: {"sram_worn": value}),
    "repair_pending": ("repairs", lambda value, gpu: {"repair_pending": value}),
    "ecc_uncorrected": (
        "ecc_counts",
        lambda value, gpu: {
            "ecc_uncorrected": value,
            "ecc_corrected": gpu.get("ecc_corrected", 0),
            "ecc_aggregate": gpu.get("ecc_uncorrected_ever", 0),
        },
    ),
    "remapped_rows": (
        "remapped_rows",
        lambda rows, gpu: {
            "remapped_corrected": rows["corrected"],
            "remapped_rows": rows["uncorrected"],
            "remap_pending": rows["pending"],
            "remap_failed": rows["failed"],
        },
    ),
    "retired_pages": (
        "retired_pages",
        lambda pages, gpu: {
            "retired_pages": pages["count"],
            "retirement_pending": pages["pending"],
            **({"remap_failed": True} if pages["failed"] else {}),
        },
    ),
    "clock": (
        "clock",
        lambda clock, gpu: {"clock": clock} if clock and _always_slowed(gpu) else {},
    ),
    "temperature_limit": (
        "temperature_limit",
        lambda limit, gpu: {
            "temperature_limit": limit,
            "memory_temperature_limit": gpu.get("memory_temperature_limit"),
        },
    ),
    "card_width": ("link_width_max", lambda width, gpu: {"link_width_max": width}),
    "slot_known": ("slot", lambda known, gpu: {"slot_width": gpu.get("link_width_max") if known else None}),
    "peer_links": ("nvlinks", lambda links, gpu: _peer_links(links)),
    "fabric": (
        "fabric",
        lambda fabric, gpu: {f"fabric_{key}": fabric[key] for key in ("state", "status", "health")},
    ),
}
_OF_THE_DRIVER = ("arch", "integrated", "watchdog")
_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def recognises(text):
    return text.lstrip().startswith("{") and '"targets"' in text


def read(text):
    """The readings from before the run, and those from after it if there are any."""
    targets = [each for each in json.loads(text)["targets"] if each.get("facts", {}).get("native")]
    if not targets:
        raise Unreadable("no target of this report ran on a GPU")
    target = next((each for each in targets if each["causes"]), targets[0])
    moments = [target["facts"].get("monitor", {}), target["facts"].get("monitor_after")]
    recordings = [_recording(target, monitor) for monitor in moments if monitor is not None]
    if len(targets) > 1:
        recordings[0].notes.append(
            f"of the report's {len(targets)} targets, only {target['name']} is replayed"
        )
    if causes := ", ".join(cause["id"] for cause in target["causes"]):
        recordings[0].notes.append(f"the recorded run found {causes}; only its readings are replayed")
    return recordings


def _recording(target, monitor):
    facts, native = target["facts"], target["facts"]["native"]
    recording = Recording("report.json", "rocm" if native.get("vendor") == "amd" else "cuda")
    settings = {
        "driver": monitor.get("driver"),
        "api_version": native.get("api_version"),
        "init_error": native.get("init_error", {}).get("code"),
        "nvml_init_error": monitor.get("error", {}).get("code"),
    }
    recording.settings = {key: value for key, value in settings.items() if value}
    if "load_error" in native:
        recording.settings["has_driver"] = False
    recording.log = [event["text"] for event in monitor.get("kernel_log") or ()]

    devices = {}
    for device in (each for each in native.get("devices", ()) if "pci" in each):
        devices.setdefault(address(device["pci"]), []).append(device)
    listed = [*monitor.get("gpus", ())]
    unlisted = [pci for pci in devices if pci not in [gpu.get("pci") for gpu in listed]]
    confined = facts.get("machine", {}).get("container") or any(map(facts.get("env", {}).get, _MASKS))
    for gpu in listed:
        pci = gpu.get("pci") or (unlisted.pop(0) if unlisted else None)  # a sick GPU may not say
        recorded = RecordedGpu(pci and address(pci), gpu.get("uuid"), _readings(gpu))
        if devices and pci not in devices:
            if confined and not gpu["errors"]:
                continue  # another job's
            recorded.readings["hidden"] = {"hidden_from_driver": True}
        recording.gpus.append(recorded)
    recording.gpus += [RecordedGpu(pci) for pci in unlisted]
    for gpu in (each for each in recording.gpus if each.pci in devices):
        _add_the_drivers_view(gpu, devices[gpu.pci], target, recording.accelerator)
    return recording


def _readings(gpu):
    readings = {"handle": gpu["errors"]["handle"]["code"]} if "handle" in gpu["errors"] else {}
    for key, (name, settings) in _READERS.items():
        if key in gpu["errors"]:
            readings[name] = gpu["errors"][key]["code"]
        elif key in gpu:
            readings[name] = settings(gpu[key], gpu)
        elif key in gpu["unsupported"]:
            readings[name] = NOT_SUPPORTED
    return readings


def _always_slowed(gpu):
    return all(reasons & SLOWDOWNS for reasons in gpu.get("clock_reasons", [0]))


def _peer_links(links):
    settings = {f"link_{kind}": count for kind, count in links.get("errors", {}).items()}
    if "down" not in links:
        return settings | {"xgmi_count": links["active"], "hive": int(links.get("hive", "0"), 16)}
    states = ("10"[link in links["down"]] for link in range(min(links["active"] + len(links["down"]), 64)))
    return settings | {"nvlinks": "".join(states), "nvswitch": links.get("switched", False)}


def _add_the_drivers_view(gpu, devices, target, accelerator):
    first = devices[0]
    gpu.readings["device"] = {key: first[key] for key in _OF_THE_DRIVER if key in first}
    for key in ("model", "memory"):
        if key in first and gpu.readings.get(key, NOT_SUPPORTED) == NOT_SUPPORTED:
            gpu.readings[key] = {key: first[key]}
    if accelerator == "rocm":
        gpu.readings["partitions"] = {"partitions": len(devices)}
    copies = rf"bandwidth\.(host_to_device|device_to_host)\[native,{re.escape(first['name'])}\]"
    legs = [check.get("metrics") or {} for check in target["checks"] if re.fullmatch(copies, check["id"])]
    for key in ("link_gen", "link_width"):
        if under_load := [int(leg[key]["value"]) for leg in legs if key in leg]:
            gpu.readings[key] = {key: max(under_load)}

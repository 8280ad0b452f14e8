"""The variables that hide GPUs, read as the drivers read them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from gpu_validate.judge.situation import Situation


class DeviceMask(NamedTuple):
    variable: str
    value: str
    among: int | None  # the GPUs that it chooses from
    shown: int  # the entries before the first bad one, which hides all after it
    flaw: str | None

    def __str__(self) -> str:
        return f"{self.variable}={self.value}" if self.value else f"{self.variable} is set, and empty"


def masks(seen: Situation, total: int | None) -> list[DeviceMask]:
    """The masks that are set, in the order in which they apply. Each indexes what the last one left."""
    variables = ["CUDA_VISIBLE_DEVICES"]
    uuids = []
    if seen.driver_vendor == "rocm":
        # HIP takes the first that is set, even if it is empty.
        hip = [name for name in ("HIP_VISIBLE_DEVICES", *variables, "GPU_DEVICE_ORDINAL") if name in seen.env]
        variables = ["ROCR_VISIBLE_DEVICES", *hip[:1]]
    elif all("uuid" in gpu for gpu in seen.monitor.get("gpus", ())):
        for gpu in seen.monitor.get("gpus", ()):
            uuids += [gpu["uuid"], *gpu.get("mig_instances", ())]
    found = []
    for variable in (name for name in variables if name in seen.env):
        value = seen.env[variable]
        found.append(DeviceMask(variable, value, total, *_read(value, total, uuids)))
        total = found[-1].shown
    return found


def _read(value: str, total: int | None, uuids: Collection[str]) -> tuple[int, str | None]:
    if not value.strip():
        return 0, "an empty value hides every GPU"
    entries = [entry.strip() for entry in value.rstrip(",").split(",")]
    for position, entry in enumerate(entries):
        if entry in entries[:position]:
            return position, f"{entry} is listed twice"
        if flaw := _flaw(entry, total, uuids):
            return position, flaw
    return len(entries), None


def _flaw(entry: str, total: int | None, uuids: Collection[str]) -> str | None:
    if re.fullmatch(r"[0-9]{1,9}", entry):
        beyond = total is not None and int(entry) >= total
        return f"there is no GPU {entry} among {total}, counted from 0" if beyond else None
    if entry.startswith(("GPU-", "MIG-")):
        known = not uuids or "/" in entry or any(uuid.startswith(entry) for uuid in uuids)
        return None if known else f"no GPU here has the UUID {entry}"
    return f"{entry!r} is neither an index nor a UUID"

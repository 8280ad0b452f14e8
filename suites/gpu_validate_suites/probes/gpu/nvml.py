"""NVIDIA's management library. Nothing here changes a setting."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import lru_cache
from typing import Any, Iterable, cast

from gpu_validate_suites.contract.drivers import NVML_LACKS
from gpu_validate_suites.contract.facts.monitor import READINGS, GpuReadings, NvmlFacts
from gpu_validate_suites.contract.messages import Publish
from gpu_validate_suites.contract.outcomes import DriverError
from gpu_validate_suites.probes.gpu.nvml_calls import call
from gpu_validate_suites.probes.gpu.nvml_readers import READERS
from gpu_validate_suites.probes.libraries.loaded import mapped_libraries

POLLS = 5  # of the clock reasons, since one that shows once may be a blip
POLL_INTERVAL = 0.02
_SLOW = ("inforom_valid",)  # it reads the flash


def read(publish: Publish[NvmlFacts], thorough: bool = True) -> None:
    """Publish `NvmlFacts`, part by part: a sick GPU can make any call hang."""
    try:
        try:
            call("Init")
        finally:
            for path in mapped_libraries():
                if "libnvidia-ml.so" in path:
                    publish({"library": path})
        publish({"driver": call("SystemGetDriverVersion")})
        count = call("DeviceGetCount")
    except DriverError as error:
        publish({"error": error.fact})
        return
    keys = [key for key in READINGS if thorough or key not in _SLOW]
    gpus = [_read_gpu("Index", index, keys) for index in range(count)]
    for _ in range(POLLS - 1):
        time.sleep(POLL_INTERVAL)
        for index, gpu in enumerate(gpus):
            if "clock_reasons" in gpu:
                poll = _read_gpu("Index", index, ["clock_reasons"])
                gpu["clock_reasons"] += poll.get("clock_reasons", [])
                gpu["errors"].update(poll["errors"])
    publish({"gpus": [{"index": index, **gpu} for index, gpu in enumerate(gpus)]})
    with suppress(DriverError):
        call("Shutdown")


def sample(pci: str, keys: Iterable[str]) -> GpuReadings:
    """A few readings of one GPU, cheaply. Without NVML there are none."""
    return _read_gpu("PciBusId", pci, keys) if _available() else {}


@lru_cache(maxsize=None)
def _available() -> bool:
    try:
        call("Init")
    except (ImportError, DriverError):
        return False
    return True


def _read_gpu(by: str, which: object, keys: Iterable[str]) -> GpuReadings:
    gpu: dict[str, Any] = {"unsupported": [], "errors": {}}
    try:
        handle = call(f"DeviceGetHandleBy{by}", which)
    except DriverError as error:
        gpu["errors"]["handle"] = error.fact
        return cast(GpuReadings, gpu)
    for key in keys:
        if key not in READERS:
            gpu["unsupported"].append(key)
            continue
        try:
            gpu[key] = READERS[key](handle)
        except DriverError as error:
            if error.code in NVML_LACKS:
                gpu["unsupported"].append(key)
            else:
                gpu["errors"][key] = error.fact
    return cast(GpuReadings, gpu)

"""Read what the vendor's management interface says of each GPU, while no worker of ours is on them."""

from __future__ import annotations

import sys
from typing import cast

from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.contract.facts.monitor import MonitorFacts, NvmlFacts
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import planned
from gpu_validate_suites.contract.outcomes import Skip
from gpu_validate_suites.probes.gpu import amdgpu, kernel_log, nvml

CHECKS = {"monitor": CheckId("devices.monitor"), "monitor_after": CheckId("devices.monitor", "after")}


def run(worker: Worker) -> None:
    name = worker.job["name"]
    source = "amdgpu" if worker.request["accelerator"] == "rocm" else "NVML"
    facts: MonitorFacts = {}

    def publish(values: NvmlFacts | MonitorFacts) -> None:
        facts.update(cast(MonitorFacts, values))
        worker.publish_own(facts)

    def read() -> None:
        publish({"source": source, "kernel_log": kernel_log.events()})  # first, for it may tell of a hang
        sys.path.append(f"{worker.origin.location}/nvml")
        try:
            if source == "amdgpu":
                amdgpu.read(publish)
            else:
                nvml.read(publish, thorough=worker.request["thorough"])
        except ImportError as error:
            raise Skip(f"NVML's bindings do not load in this Python: {error}") from None
        modes = [gpu.get("compute_mode") or "" for gpu in facts.get("gpus", ())]
        publish({"exclusive": any(mode.startswith("exclusive") for mode in modes)})
        if "error" in facts:
            raise Skip("{call} returned {name} ({code})".format(**facts["error"]))
        if not modes:
            raise Skip(f"{source} lists no GPU")

    worker.step(planned(CHECKS[name]), read)

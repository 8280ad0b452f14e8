"""Describe the system, the machine and what is installed, with nothing of the target's imported."""

from __future__ import annotations

from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.probes import accelerators, machine, packages, system


def run(worker: Worker) -> None:
    worker.publish("system", system.describe())
    worker.publish("env", system.variables())
    worker.publish("machine", machine.describe())
    worker.publish("other_accelerators", accelerators.listed_only())
    inventory = packages.inventory(packages.installed(worker.origin.target_path), worker.request["packages"])
    for key, values in inventory.items():
        worker.publish(key, values)  # type: ignore[arg-type]

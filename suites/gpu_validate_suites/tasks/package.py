"""Import one package of `expect.packages`, in a process of its own so that no other can disturb it."""

from __future__ import annotations

from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.backends.verify import expect_subnormals
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import planned
from gpu_validate_suites.probes.python.importing import Package


def run(worker: Worker) -> None:
    name = worker.job["name"]
    package = Package(name, worker.installed_path)
    worker.enter_target("accidents")

    def load() -> None:
        worker.publish({"required": {name: {"state": "imported", "version": package.load()}}})
        expect_subnormals()

    worker.publish({"required": {name: {"state": "broken" if package.present else "absent"}}})
    if package.present:
        worker.step(planned(CheckId("versions.import", name)), load)

"""Import one module of `expect.imports`, in a process of its own."""

from __future__ import annotations

import sys

from gpu_validate_suites.agent import working_folder
from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.backends.verify import expect_subnormals
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import planned
from gpu_validate_suites.probes.python.importing import has_code, import_module


def run(worker: Worker) -> None:
    name = worker.job["name"]
    worker.enter_target("accidents")
    if worker.in_runners_folder and working_folder.is_script(name, worker.installed_path):
        sys.path.insert(0, "")

    def load() -> None:
        if not has_code(name):
            raise ModuleNotFoundError(f"No module named {name.partition('.')[0]!r}")
        import_module(name)
        expect_subnormals()

    worker.step(planned(CheckId("versions.module", name)), load)

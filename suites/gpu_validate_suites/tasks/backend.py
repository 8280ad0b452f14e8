"""Load one back end, and run the job's suites on each of its devices."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Iterable

from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.backends import module_of
from gpu_validate_suites.backends.base import Backend
from gpu_validate_suites.checks.kit import registry
from gpu_validate_suites.checks.kit.registry import Case
from gpu_validate_suites.contract.frameworks import FRAMEWORKS
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import planned, result_of
from gpu_validate_suites.contract.outcomes import Failed
from gpu_validate_suites.probes.python import bystanders, packages
from gpu_validate_suites.probes.python.importing import Package, has_code
from gpu_validate_suites.tasks import package as package_task
from gpu_validate_suites.tasks.cases import CaseRunner

if TYPE_CHECKING:
    from gpu_validate_suites.contract.facts.backends import FrameworkFacts

_SHOWN_BY_AN_IMPORT = ("versions.import[", "versions.build[", "versions.package[")


class Absent(Failed):
    """A distribution that a framework cannot run without is not installed."""

    kind = "absent"


def run(worker: Worker) -> None:
    name = worker.job["name"]
    checks = [check for suite in worker.job["suites"] for check in registry.checks_of(suite)]
    nvml_binding = f"{worker.origin.location}/nvml"
    if name == "native":
        # Last, so that they shadow nothing: our NVML binding, and the folders where a ROCm wheel would be.
        sys.path += [nvml_binding, *worker.installed_path]
    else:
        package = Package(name, worker.installed_path)
        if package.present and _leave_alone(worker):
            return
        worker.enter_target("all")
        worker.publish({"required": {name: {"state": "broken" if package.present else "absent"}}})
        if not package.present:
            return
        # Before the import, so that they show as blocked if it crashes or hangs.
        on_any_build = [check for check in checks if check.suite != "versions"]
        worker.plan(map(Case.as_planned, _chosen(worker, registry.cases(on_any_build, name, ["cpu"]))))
    build = None if name == "native" else _import_framework(worker, package)
    if worker.job.get("only", "").startswith(_SHOWN_BY_AN_IMPORT):
        return
    backend = _load(worker) if build or name == "native" else None
    vendor = build["vendor"] if build and backend else None
    if backend and vendor and worker.request["accelerator"] not in (vendor, "gpu", "auto"):
        backend.gpus_wanted = False
        checks = [
            check for check in checks if check.suite != "versions" or check.name == "versions.libraries"
        ]
    elif not vendor:
        checks = [check for check in checks if check.suite != "versions"]
    devices = [device.name for device in backend.devices] if backend else []
    cases = _chosen(worker, registry.cases(checks, name, devices or _devices_hoped_for(worker)))
    worker.plan(map(Case.as_planned, cases))
    if name != "native" and any(check.sustained for check in checks):
        # The sensors need our binding. The framework keeps the target's, which it has imported by now.
        sys.path.insert(0, nvml_binding)
        sys.modules.pop("pynvml", None)
    if backend and devices:
        # A spawned process imports us anew, and must not get a release that is installed in the target.
        sys.path.insert(0, worker.origin.location)
        done = set(worker.job["skip"])
        CaseRunner(worker, backend).run([case for case in cases if str(case.id) not in done])


def _leave_alone(worker: Worker) -> bool:
    """Treat an unlisted framework that only came with another package as any other package."""
    name, request = worker.job["name"], worker.request
    if request["frameworks"] is not None:
        return False
    wants_gpu = request["accelerator"] != "cpu"
    reason = bystanders.why_left_alone(name, worker.installed_path, wants_gpu=wants_gpu)
    if not reason:
        return False
    message = f"{reason}, and is not listed under frameworks"
    worker.report(result_of(planned(CheckId("versions.build", name)), status="skipped", message=message))
    if name in request["packages"]:
        package_task.run(worker)
    return True


def _chosen(worker: Worker, cases: Iterable[Case]) -> list[Case]:
    """All cases, or only the one that an experiment repeats."""
    only, cases = worker.job.get("only"), list(cases)
    if only is None:
        return cases
    # A check of versions looks at the libraries that those before it have loaded.
    ids = [str(case.id) for case in cases]
    earlier = cases[: ids.index(only)] if only in ids and only.startswith("versions.") else []
    return earlier + [case for case in cases if str(case.id) == only]


def _import_framework(worker: Worker, package: Package) -> FrameworkFacts | None:
    build: FrameworkFacts = {}

    def load() -> None:
        runtime = FRAMEWORKS[package.name].runtime
        if runtime and not has_code(runtime, namespaces=False):
            own = packages.installed(worker.installed_path).get(package.name)
            bound = f"<={packages.version_of(own)}" if own else ""  # it refuses a newer one
            raise Absent(
                f"{runtime}, which {package.name} needs, is not installed", requirement=runtime + bound
            )
        version = package.load()
        build.update(module_of(package.name).describe())
        worker.publish_own(build)
        worker.publish({"required": {package.name: {"state": "imported", "version": version}}})

    # Idle OpenMP threads spin, which slows each operation many times while other workers use the cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    result = worker.step(planned(CheckId("versions.import", package.name), package.name), load)
    return build if result["status"] == "passed" else None


def _load(worker: Worker) -> Backend | None:
    name = worker.job["name"]
    accelerator = worker.request["accelerator"] if worker.request["hardware"] else None
    loaded: list[Backend] = []

    def load() -> None:
        loaded.append(module_of(name).load(accelerator, worker.publish_own))

    worker.step(planned(CheckId("devices.list", name), name), load)
    return loaded[0] if loaded else None


def _devices_hoped_for(worker: Worker) -> list[str]:
    """Where the checks of a back end that did not load would have run, so that they show as blocked."""
    if worker.job["name"] != "native":
        return ["cpu"]
    return ["rocm:0" if worker.request["accelerator"] == "rocm" else "cuda:0"]

"""Which workers run, and which of them may run side by side."""

from __future__ import annotations

from typing import Any, Iterator, Mapping, Sequence

from gpu_validate_suites.levels import FIRST_COMPUTATION, FRAMEWORKS
from gpu_validate_suites.messages import Job, Request, Result

Facts = Mapping[str, Mapping[str, Any]]

SHARED_SUITES = ("scatter", "finite", "compute", "dataloader", "compile")
# These measure or fill the GPUs, so each runs with no other worker alive.
EXCLUSIVE_SUITES = (("native", ("memory", "bandwidth")), ("torch", ("collectives",)), ("native", ("stress",)))


def stages(request: Request, facts: Facts, failures: Sequence[Result]) -> Iterator[list[Job]]:
    """Yield groups of jobs in order. `facts` and `failures` grow as the caller runs each group."""
    suites = request["suites"]
    on_gpus = request["hardware"] and request["accelerator"] in ("cuda", "rocm", "gpu")
    frameworks = FRAMEWORKS if request["frameworks"] is None else request["frameworks"]
    backends = [*frameworks, "native"] if on_gpus else list(frameworks)

    # Before our own workers are on the GPUs, where they would count as other processes.
    if on_gpus:
        yield [{"task": "monitor", "name": "monitor"}]

    shared = ["versions", "devices", *(suite for suite in SHARED_SUITES if suite in suites)]
    computing: list[Job] = [{"task": "backend", "name": name, "suites": shared} for name in backends]
    looking: list[Job] = [{"task": "inventory", "name": "inventory"}]
    # A framework's own worker imports it.
    looking += [{"task": "package", "name": name} for name in request["packages"] if name not in frameworks]
    looking += [{"task": "module", "name": name} for name in request["imports"]]
    if _admits_one_process(facts):
        yield from ([job] for job in computing)
        yield looking
    else:
        yield computing + looking

    for backend, group in EXCLUSIVE_SUITES:
        wanted = [suite for suite in group if suite in suites]
        if wanted and backend in backends and _works(backend, facts, failures):
            yield [{"task": "backend", "name": backend, "suites": wanted}]
    # After a failure on a GPU too: its counters and the kernel's log may say why.
    troubled = any(failure["device"] not in (None, "cpu") for failure in failures)
    if "exclusive" in facts.get("monitor", {}) and ("stress" in suites or troubled):
        yield [{"task": "monitor", "name": "monitor_after"}]
    if "pytest" in suites:
        yield [{"task": "user_tests", "name": "pytest"}]
    if failures:
        yield [{"task": "evidence", "name": "evidence", "failures": list(failures[:200])}]


def _admits_one_process(facts: Facts) -> bool:
    return bool(facts.get("monitor", {}).get("exclusive"))


def _works(backend: str, facts: Facts, failures: Sequence[Result]) -> bool:
    """Whether the back end loaded, and none of its devices hung at its first computation."""
    hung = any(
        failure["kind"] == "hang" and failure["id"].startswith(f"{FIRST_COMPUTATION}[{backend},")
        for failure in failures
    )
    devices = facts.get(backend, {}).get("devices")
    return (bool(devices) if backend == "native" else devices is not None) and not hung

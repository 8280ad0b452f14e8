"""Nothing that was asked for is dropped silently, and a run that computed nothing is no pass."""

from collections.abc import Iterator

from gpu_validate.judge.inspections.results import failed, passed, skipped
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.levels import FIRST_COMPUTATION, FRAMEWORKS
from gpu_validate_suites.messages import Result

_NEEDS_TORCH = ("collectives", "dataloader")


def inspect(seen: Situation) -> Iterator[Result]:
    if system := seen.system:
        yield passed("versions.system", f"{system['os']}, {system['arch']}, Python {system['python']}")
    if seen.transcript.obstacle:
        return
    touched = {check["suite"] for check in [*seen.results.values(), *seen.transcript.planned.values()]}
    for suite in seen.target.selected_suites:
        if suite not in {"versions", *touched}:
            yield skipped(f"{suite}.all", _why_nothing_ran(seen, suite))
    yield from _floors(seen)


def exercised(seen: Situation) -> list[str]:
    """The devices on which a computation was verified."""
    proofs = (result for id, result in seen.results.items() if id.startswith(f"{FIRST_COMPUTATION}["))
    names = {result["device"] or "" for result in proofs if result.get("status") == "passed"}
    return sorted(names, key=lambda name: (name != "cpu", len(name), name))


def is_proven(seen: Situation) -> bool:
    """Whether the one thing that no waiver replaces was shown: a computation on each device."""
    target = seen.target
    if target.frameworks == () and target.accelerator == "cpu":
        # There is nothing to compute with, by the target's own choice, so what it declares must carry it.
        return bool(target.expect.packages or target.expect.imports or target.pytest)
    if lacks_framework(seen) and (target.image or target.build):
        return False  # the GPUs may be fine, and that says nothing of the image
    wanted = [gpu["name"] for gpu in seen.gpus] if seen.uses_hardware else ["cpu"]
    return bool(wanted) and set(wanted) <= set(exercised(seen))


def lacks_framework(seen: Situation) -> bool:
    return seen.target.frameworks is None and all(seen.state_of(name) == "absent" for name in FRAMEWORKS)


def _why_nothing_ran(seen: Situation, suite: str) -> str:
    if suite in _NEEDS_TORCH:
        return "needs a working torch"
    if suite in ("scatter", "finite", "compute", "compile"):
        return "needs a working torch or TensorFlow"
    if not seen.target.hardware:
        return "needs a GPU, and hardware: false leaves the machine out"
    return f"needs a working CUDA or ROCm driver; the accelerator is {seen.accelerator}"


def _floors(seen: Situation) -> Iterator[Result]:
    """A rate that is expected and was never measured is not met."""
    measured_by = {
        "memory": "bandwidth.device_memory",
        "host": "bandwidth.host",
        "peer": "bandwidth.peer",
        "collective": "collectives.",
    }
    for name, floor in seen.target.expect.bandwidth:
        if floor and seen.target.hardware:
            planned = {**seen.transcript.planned, **seen.results}
            checks = [seen.result(id) for id in planned if id.startswith(measured_by[name])]
            # One that failed or was blocked has a cause of its own.
            gave_way = any(result.get("status") not in ("passed", "skipped") for result in checks)
            if not gave_way and not any("floor" in result.get("metrics", {}) for result in checks):
                yield failed(
                    f"bandwidth.expect[{name}]", "unmeasured", f"no {name} rate could be measured here"
                )

"""What each GPU says of its own state, before the run and again after it."""

from collections.abc import Iterator

from gpu_validate.judge.gpus import Gpu, computes, usable
from gpu_validate.judge.inspections.health import clocks, links, log, memory, readiness
from gpu_validate.judge.inspections.health.view import State, View
from gpu_validate.judge.inspections.results import failed, noted, passed, skipped, unanswered
from gpu_validate.judge.knowledge.nvml_codes import fault_among, worded
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.drivers import NVML_LACKS, NvmlCode
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Result

_CHECKS = memory.CHECKS | clocks.CHECKS | links.CHECKS | readiness.CHECKS
_NO_LOG = "this process may not read the kernel log"


def is_wanted(seen: Situation) -> bool:
    return seen.uses_hardware and bool(seen.monitor and {"health", "stress"} & {*seen.target.selected_suites})


def inspect(seen: Situation) -> Iterator[Result]:
    if not is_wanted(seen):
        return
    for gpu in usable(seen).values():
        later = dict(_of_a_gpu(seen, gpu, "after")) if seen.monitor_after else {}
        later.pop("processes", None)  # one of our own may still be ending
        for name, first in _of_a_gpu(seen, gpu):
            yield from _both(seen, first, later.get(name))
    events = [*(seen.monitor.get("kernel_log") or ()), *(seen.monitor_after.get("kernel_log") or ())]
    if any(map(log.is_of_a_switch, events)):
        yield from _both(seen, _of_the_switches(seen), _of_the_switches(seen, "after"))


def _both(seen: Situation, first: Result, second: Result | None) -> Iterator[Result]:
    """The first result, and the second after a burn-in, or if it has something new to say."""
    yield first
    if second and seen.monitor_after:
        changed = (second.get("kind"), second.get("status")) != (first.get("kind"), first.get("status"))
        if "stress" in seen.target.selected_suites or ("kind" in second and changed):
            yield second


def _of_a_gpu(seen: Situation, gpu: Gpu, *when: str) -> Iterator[tuple[str, Result]]:
    view = _view(seen, gpu, after=bool(when))
    responds = _responds(seen, view)
    logged = gpu.pci and log.state(
        seen, lambda event: event["pci"] == gpu.pci, after=bool(when), server=gpu.is_data_centre
    )
    states = {"responds": responds}
    states |= {name: check(view) if key in view.now else None for name, (check, key) in _CHECKS.items()}
    for name, state in {**states, "kernel_log": logged}.items():
        id = CheckId(f"health.{name}", gpu.name, *when)
        if state:
            yield name, _result(id, state, gpu.name)
        elif name == "kernel_log":
            yield name, skipped(id, _NO_LOG, device=gpu.name)
        elif responds and responds.kind and responds.weight == "fault" and _erred(view, name):
            yield name, unanswered(id, device=gpu.name)
        else:
            yield name, skipped(id, _why_not_read(seen, view, name), device=gpu.name)


def _view(seen: Situation, gpu: Gpu, *, after: bool) -> View:
    now, monitor = (gpu.after, seen.monitor_after) if after else (gpu.before, seen.monitor)
    results = seen.results.values() if after else ()
    loads = [each for each in results if each["suite"] == "stress" and each["device"] == gpu.name]
    siblings = [each for each in monitor.get("gpus", ()) if each.get("model") == now.get("model")]
    return View(gpu, now, gpu.before if after else {}, loads, siblings)


def _responds(seen: Situation, view: View) -> State | None:
    """Whether every reading came. A GPU that the monitor does not list has no answer."""
    if not view.now:
        error = seen.monitor_after.get("error")
        was_read = "gpus" in seen.monitor_after or (
            error and error["code"] != NvmlCode.LIB_RM_VERSION_MISMATCH
        )
        return (
            State("the GPU no longer answers its driver", "gpu-lost") if view.earlier and was_read else None
        )
    errors = {key: error for key, error in view.now["errors"].items() if error["code"] not in NVML_LACKS}
    if fault := fault_among(errors, computes=computes(seen, view.gpu.name)):
        return State(worded(fault[1]), fault[0])
    if errors:
        others = f", and {len(errors) - 1} more readings failed" if len(errors) > 1 else ""
        return State(worded(next(iter(errors.values()))) + others, "monitor-error", "warning")
    return State(view.now.get("model", ""))


def _erred(view: View, name: str) -> bool:
    return _CHECKS[name][1] not in view.now.get("unsupported", ())


def _why_not_read(seen: Situation, view: View, name: str) -> str:
    source, errors = seen.monitor.get("source"), view.now.get("errors", {})
    key = _CHECKS[name][1] if name in _CHECKS else "handle"
    if error := errors.get(key) or errors.get("handle") or seen.monitor.get("error"):
        return worded(error)
    device = view.gpu.name
    return (
        f"{source} does not report this for {device}" if view.now else f"{source} has no readings of {device}"
    )


def _of_the_switches(seen: Situation, *when: str) -> Result:
    id = CheckId("health.nvswitch", *when)
    state = log.state(seen, log.is_of_a_switch, after=bool(when), server=True)
    return _result(id, state, None) if state else skipped(id, _NO_LOG)


def _result(id: CheckId, state: State, device: str | None) -> Result:
    if not state.kind:
        return passed(id, state.message, device=device)
    return (failed if state.weight == "fault" else noted)(id, state.kind, state.message, device=device)

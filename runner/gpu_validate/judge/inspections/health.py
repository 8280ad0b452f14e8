"""What each GPU says of its own state, before the run and again after it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from gpu_validate.judge import layers
from gpu_validate.judge.gpus import Gpu, usable
from gpu_validate.judge.inspections.results import failed, noted, passed, skipped, unanswered
from gpu_validate.judge.knowledge.xids import XIDS
from gpu_validate.judge.situation import Situation
from gpu_validate.report.words import count
from gpu_validate_suites.contract.drivers import NvmlCode
from gpu_validate_suites.contract.facts.monitor import POWER_BRAKE, THERMAL_SLOWDOWN, MonitorFacts
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.kinds import Kind
from gpu_validate_suites.contract.messages import Result

SEVERAL_POLLS = 3
SUSTAINED_SHARE, SUSTAINED_SECONDS = 0.01, 0.5  # of a burn; any less is a blip


# `GpuReadings`, and: `lost`, `log` (its events), `since` (the last record before the run), `loads` (burns).
Readings = Mapping[str, Any]


class State(NamedTuple):
    message: str
    kind: Kind | None = None  # the cause that it is a sign of
    weight: Literal["fault", "warning"] = "fault"


def _responds(gpu: Readings) -> State:
    if gpu["lost"]:
        return State("the GPU no longer answers its driver", "gpu-lost")
    return State(gpu.get("model", ""))


def _ecc(gpu: Readings) -> State:
    uncorrected = gpu["ecc_uncorrected"]
    message = f"{count(uncorrected, 'uncorrected ECC error')} since the driver was loaded"
    return State(
        f"{message}, and {gpu.get('ecc_corrected', 0)} corrected",
        "ecc-uncorrectable" if uncorrected else None,
    )


def _row_remapping(gpu: Readings) -> State:
    rows = gpu["remapped_rows"]
    return _repairs(rows, f"{count(rows['corrected'] + rows['uncorrected'], 'row')} remapped")


def _retired_pages(gpu: Readings) -> State:
    return _repairs(gpu["retired_pages"], f"{count(gpu['retired_pages']['count'], 'page')} retired")


def _repairs(state: Readings, done: str) -> State:
    if state["failed"]:
        return State(f"{done}; a repair has failed", "row-remap-failed")
    return (
        State(f"{done}; a repair waits for a reset", "row-remap-pending") if state["pending"] else State(done)
    )


def _power_brake(gpu: Readings) -> State:
    when = _slowed(gpu, POWER_BRAKE, "power_brake")
    return State(f"the power brake (0x80) was on {when}", "power-brake") if when else State("off")


def _thermal_slowdown(gpu: Readings) -> State:
    when = _slowed(gpu, THERMAL_SLOWDOWN, "thermal_throttle")
    return State(f"heat held the clocks down {when}", "thermal-throttle", "warning") if when else State("off")


def _slowed(gpu: Readings, bits: int, metric: str) -> str | None:
    whole = sum(load.get("seconds", 0) for load in gpu["loads"])
    slowed = sum(_metric(load, metric) / 100 * load.get("seconds", 0) for load in gpu["loads"])
    if slowed >= max(SUSTAINED_SHARE * whole, SUSTAINED_SECONDS):
        return f"for {slowed / whole:.0%} of the burn"
    polls = [bool(reasons & bits) for reasons in gpu["clock_reasons"]]
    return f"in {sum(polls)} of {len(polls)} polls" if sum(polls) >= SEVERAL_POLLS else None


def _temperature(gpu: Readings) -> State:
    degrees = max([gpu["temperature"], *(_metric(load, "peak_temperature") for load in gpu["loads"])])
    limit = gpu.get("temperature_limit")
    if not limit:
        return State(f"{degrees:g} C; it gives no limit")
    return State(
        f"{degrees:g} C, and its limit is {limit:g} C",
        "thermal-throttle" if degrees >= limit else None,
        "warning",
    )


def _metric(result: Readings, name: str) -> float:
    return float(result.get("metrics", {}).get(name, {}).get("value", 0))


def _compute_mode(gpu: Readings) -> State:
    return State(
        f"the compute mode is {gpu['compute_mode']}",
        "gpu-busy" if gpu["compute_mode"] == "prohibited" else None,
    )


def _processes(gpu: Readings) -> State:
    if gpu.get("mig"):
        return State("under MIG, other processes have instances of their own")
    return (
        State(f"in use by {holders(gpu)}", "gpu-busy", "warning") if gpu["processes"] else State("no others")
    )


def holders(gpu: Readings) -> str:
    return ", ".join(
        f"{each['name'] or 'a process'} (pid {each['pid']}"
        + (f", {each['memory'] >> 20} MiB)" if each["memory"] else ")")
        for each in gpu.get("processes", ())
    )


def _kernel_log(gpu: Readings) -> State:
    events = [event for xid in XIDS for event in gpu["log"] if event["xid"] == xid]
    if gpu["since"] is None:
        return (
            State(f"logged before the run: {events[0]['text']}", XIDS[events[0]["xid"]], "warning")
            if events
            else State("no hardware error")
        )
    fresh = [event for event in events if event["sequence"] > gpu["since"]]
    return (
        State(f"logged during the run: {fresh[0]['text']}", XIDS[fresh[0]["xid"]])
        if fresh
        else State("no new hardware error")
    )


# Each check, whose name is its id, and the reading that it cannot do without.
_CHECKS: dict[Callable[[Readings], State], str] = {
    _responds: "lost",
    _ecc: "ecc_uncorrected",
    _row_remapping: "remapped_rows",
    _retired_pages: "retired_pages",
    _power_brake: "clock_reasons",
    _thermal_slowdown: "clock_reasons",
    _temperature: "temperature",
    _compute_mode: "compute_mode",
    _processes: "processes",
    _kernel_log: "log",
}


def inspect(seen: Situation) -> Iterator[Result]:
    suites = seen.target.selected_suites
    if not seen.uses_hardware or not seen.monitor or not {"health", "stress"} & set(suites):
        return
    for device, gpu in usable(seen).items():
        before, after = _before(seen, gpu), _after(seen, gpu)
        for check in _CHECKS:
            first = _result(seen, check, device, before)
            yield first
            if seen.monitor_after and check is not _processes:  # one of our own may still be ending
                second = _result(seen, check, device, after, "after")
                # Without a burn, a failure led to the second reading, which only matters if it tells why.
                if "stress" in suites or (
                    second.get("status") == "failed" and second.get("kind") != first.get("kind")
                ):
                    yield second


def _before(seen: Situation, gpu: Gpu) -> Readings:
    found = {**gpu.before, "lost": layers.is_lost(gpu.before)} if gpu.before else {}
    return {**found, **_log(seen.monitor, gpu), "since": None, "loads": []}


def _after(seen: Situation, gpu: Gpu) -> Readings:
    monitor, error = seen.monitor_after, seen.monitor_after.get("error")
    found: dict[str, Any] = {}
    if gpu.after:
        found = {**gpu.after, "lost": layers.is_lost(gpu.after)}
    elif gpu.before and ("gpus" in monitor or (error and error["code"] != NvmlCode.LIB_RM_VERSION_MISMATCH)):
        found = {"lost": True}
    first_log = seen.monitor.get("kernel_log")
    log = _log(monitor, gpu) if first_log is not None else {}
    since = max((event["sequence"] for event in first_log or ()), default=-1)
    loads = [
        each for each in seen.results.values() if (each["suite"], each["device"]) == ("stress", gpu.name)
    ]
    return {**found, **log, "since": since, "loads": loads}


def _log(monitor: MonitorFacts, gpu: Gpu) -> Readings:
    events = monitor.get("kernel_log")
    if events is None or not gpu.pci:
        return {}
    return {"log": [each for each in events if each["pci"] == gpu.pci]}


def _result(
    seen: Situation, check: Callable[[Readings], State], device: str, gpu: Readings, *when: str
) -> Result:
    id, needed = CheckId(f"health.{check.__name__.lstrip('_')}", device, *when), _CHECKS[check]
    if needed in gpu:
        message, kind, weight = check(gpu)
        if not kind:
            return passed(id, message, device=device)
        return (failed if weight == "fault" else noted)(id, kind, message, device=device)
    if needed == "log":
        return skipped(id, "this process may not read the kernel log", device=device)
    if gpu.get("lost"):
        return unanswered(id, device=device)
    source, errors = seen.monitor.get("source"), gpu.get("errors", {})
    if error := errors.get(needed) or errors.get("handle") or seen.monitor.get("error"):
        return skipped(id, "{call} returned {name} ({code})".format(**error), device=device)
    reason = (
        f"{source} does not report this for {device}"
        if "lost" in gpu
        else f"{source} has no readings of {device}"
    )
    return skipped(id, reason, device=device)

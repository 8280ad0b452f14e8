"""GPUs that are slow."""

from collections.abc import Iterator

from gpu_validate.judge.causes.dependents import joined, unmet
from gpu_validate.judge.causes.hardware.sick import by_gpu
from gpu_validate.judge.causes.pip import pip
from gpu_validate.judge.causes.rule import Finding, cause, grouped
from gpu_validate.judge.gpus import Gpu, gpu_named, usable
from gpu_validate.judge.knowledge.kernel_messages import signs_of
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.words import count
from gpu_validate_suites.contract.kinds import Kind

_WITHIN_THE_GPU = ("bandwidth.device_memory", "stress.")
_FOR_THE_ODD_ONE = (
    "Compare its clocks and power limit with its siblings', reboot, and run again. If it is still slow, swap "
    "it with a sibling: if the fault moves with the GPU, have that replaced, and otherwise the board."
)


def _slow_on(seen: Situation, device: str | None) -> list[Failure]:
    return [each for each in seen.failures("too-slow") if device in each.gpus or not each.gpus]


def _held_back(seen: Situation, kind: Kind, what: str) -> Iterator[Finding]:
    """One cause for the GPUs with a sign of this kind, since they share their power and their air.

    It explains their low clocks and low rates. Those of them that fail nothing share a warning.
    """
    found = []
    for label, signs in by_gpu(seen, [*seen.failures(kind), *seen.notes(kind)]):
        device, failed = signs[0].device, [each for each in signs if each in seen.unexplained]
        slow = [each for each in seen.failures("clock-slowdown") if each.device == device]
        slow = joined(slow, _slow_on(seen, device))
        evidence = [*(each.message for each in signs[:3] + slow[:2]), gpu_named(seen, device).identity]
        found.append(Finding(label, joined(failed, slow), evidence))
    for fails in (True, False):
        if group := [each for each in found if bool(each.explains) == fails]:
            names = ", ".join(each.summary for each in group)
            summary = f"{names} {'is' if len(group) == 1 else 'are'} {what}"
            evidence = [line for each in group for line in each.evidence]
            yield Finding(summary, joined(*(each.explains for each in group)), evidence)


@cause(
    "power-brake",
    "machine",
    remedy=(
        "Check the power supplies and the GPU's power cables, and the BMC's log for a supply that has failed."
    ),
    tell="`nvidia-smi -q -d PERFORMANCE` shows `HW Power Brake Slowdown: Active`. `SW Power Cap` is normal.",
    signs=[r"HW Power Brake( Slowdown)?\s*: Active"],
)
def power_brake(seen: Situation) -> Iterator[Finding]:
    """The machine signals that it is short of power, and the GPU has cut its clocks by half or more."""
    return _held_back(seen, "power-brake", "held back by the power brake")


@cause(
    "thermal-throttle",
    "machine",
    remedy="Check the fans, the airflow and the inlet temperature, and then the seating of the heat sink.",
    tell="`nvidia-smi -q -d PERFORMANCE,TEMPERATURE`, or `amd-smi metric`, under load.",
    signs=[r"[HS]W Thermal Slowdown\s*: Active", *signs_of("thermal-throttle")],
)
def thermal_throttle(seen: Situation) -> Iterator[Finding]:
    """The GPU or its memory is at its own temperature limit, or it slows down for heat. A warning, unless a
    rate is too low, or a data-centre GPU stays so in a burn-in."""
    return _held_back(seen, "thermal-throttle", "too hot to run at full speed")


@cause(
    "clock-slowdown",
    "machine",
    remedy=(
        "Undo any locked clock or low power limit (`sudo nvidia-smi -rgc`, `-pl`). If there is none, check "
        "the power supplies and cables, and power the machine off and on."
    ),
    tell="`nvidia-smi -q -d PERFORMANCE,CLOCK` under load shows `HW Slowdown: Active`, or a low SM clock.",
    signs=[r"HW Slowdown\s*: Active"],
    rare=True,
)
def clock_slowdown(seen: Situation) -> Iterator[Finding]:
    """The board has cut the GPU's clocks, for neither heat nor the power brake, or they stay very low in a
    burn-in. That, and a slowdown while idle, only warn outside a data centre."""
    return _held_back(seen, "clock-slowdown", "running at a low clock")


@cause(
    "pcie-degraded",
    "machine",
    remedy=(
        "Reseat the GPU and its riser, check the slot's settings in the firmware, and update the firmware."
    ),
    tell="`sudo lspci -vv` shows LnkSta below LnkCap under load. An idle link slows down by design.",
    signs=[r"LnkSta:.*Width x\d+ \(downgraded\)"],
)
def pcie_degraded(seen: Situation) -> Iterator[Finding]:
    """Under load, the PCIe link is slower or narrower than both its ends allow, or has many errors. A
    warning, unless a rate is too low, or a data-centre GPU is down to a quarter of its lanes or rate."""
    for label, signs in by_gpu(seen, [*seen.failures("pcie-degraded"), *seen.notes("pcie-degraded")]):
        first = signs[0]
        slow = [
            each
            for each in _slow_on(seen, first.device)
            if not each.data.get("check", each.name).startswith(_WITHIN_THE_GPU)
        ]
        has_errors = first.suite == "health"
        summary = f"the PCIe link of {label} {'has errors' if has_errors else first.message}"
        evidence = [each.message for each in signs + slow[:2] if each.message not in summary]
        fix = "Move the GPU to a slot with more lanes." if "its slot" in first.message else None
        yield Finding(
            summary, joined([each for each in signs if each in seen.unexplained], slow), evidence, fix
        )


@cause(
    "too-slow",
    "machine",
    remedy=(
        "Make sure that nothing else uses the GPU, compare its clocks and power limit with a good one's, and "
        "run again. If the rate is as it should be, lower the floor or renew the baseline."
    ),
)
def too_slow(seen: Situation) -> Iterator[Finding]:
    """A rate is below its floor, its baseline or that of the machine's other GPUs of the same model, on a
    second measurement too. Outside a data centre, the last is a warning."""
    failures = seen.failures("too-slow")
    named = [name for each in failures for name in each.gpus]
    slow_paths = {tuple(each.gpus) for each in failures}

    def culprit(failure: Failure) -> str:
        """Of a slow pair, the GPU that is slow most often; neither, if they are alike both ways."""
        counts = set(map(named.count, failure.gpus))
        both_ways = len(failure.gpus) == 2 and len(counts) == 1 and tuple(failure.gpus[::-1]) in slow_paths
        return "the GPUs together" if both_ways or not counts else max(failure.gpus, key=named.count)

    culprits = grouped(failures, culprit)
    for device, own in (grouped(seen.notes("too-slow"), lambda each: each.device) | culprits).items():
        gpu = gpu_named(seen, device)
        evidence: list[str | None] = [each.message for each in own[1:5]]
        fix = None
        if any(each.data.get("siblings") for each in own):
            fix = _FOR_THE_ODD_ONE
            evidence.append(_lower_power_limit(seen, gpu))
        evidence.append(gpu.identity)
        explained = own if device in culprits else []
        yield Finding(f"too slow on {gpu.label}: {own[0].message}", explained, evidence, fix, separate=True)


def _lower_power_limit(seen: Situation, gpu: Gpu) -> str | None:
    own = gpu.before.get("power_limit", 0)
    most = max(each.before.get("power_limit", 0) for each in usable(seen).values())
    return f"its power limit is {own:g} W, and another GPU's {most:g} W" if 0 < own < most else None


@cause(
    "unmeasured",
    "machine",
    remedy="Run the suite that measures it (`level: standard`) on enough GPUs, or take it out of `expect`.",
)
def unmeasured(seen: Situation) -> Iterator[Finding]:
    """`expect.bandwidth` sets a floor for a rate that was not measured, such as a peer rate with one GPU."""
    for failure in (each for each in seen.failures("unmeasured") if "needs" in each.data):
        able, otherwise = failure.data["needs"], "take the floor out of `expect.bandwidth`"
        fix = f"{pip(seen, 'install', able[0])}  # or {otherwise}"
        if seen.target.frameworks is not None:
            fix = f"List {' or '.join(able)} under `frameworks`, or {otherwise}."
        yield Finding(failure.message, [failure], fix=fix, side="image")
    if failures := [each for each in unmet(seen, "unmeasured") if "needs" not in each.data]:
        evidence = [
            f"the target has {count(len(seen.gpus), 'GPU')}, and ran {', '.join(seen.target.selected_suites)}"
        ]
        yield Finding("; ".join(each.message for each in failures), failures, evidence, separate=True)

"""What a target has lost since an earlier report, and what else has changed."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from gpu_validate.judge.inspections.results import failed, passed
from gpu_validate.report.model import Check, Report, TargetReport
from gpu_validate_suites.levels import FRAMEWORKS
from gpu_validate_suites.messages import Result

TOLERATED_SLOWDOWN = 0.10


class Regression(NamedTuple):
    kind: Literal["device", "framework", "arch", "check", "red", "rate"]
    subject: str
    message: str


def counterpart(earlier: Report, name: str, *, alone: bool) -> TargetReport | None:
    """Two lone targets are compared whatever their names, for one that is named after its image changes."""
    if alone and len(earlier.targets) == 1:
        return earlier.targets[0]
    return next((target for target in earlier.targets if target.name == name), None)


def slowest_acceptable_rates(earlier: Report, name: str, *, alone: bool) -> dict[str, float]:
    """By check. One request goes to all nodes of a Slurm target, so the fastest of them sets the mark."""
    targets = [
        counterpart(earlier, name, alone=alone),
        *(each for each in earlier.targets if each.group == name),
    ]
    rated = (check for target in targets if target for check in target.checks if "rate" in check.metrics)
    slowest_first = sorted(rated, key=lambda check: check.metrics["rate"].value)
    return {check.id: check.metrics["rate"].value * (1 - TOLERATED_SLOWDOWN) for check in slowest_first}


def gone(earlier: Report, names: Collection[str]) -> list[TargetReport]:
    """The targets that passed, and have no counterpart now. Which nodes Slurm hands out may vary."""
    if len(earlier.targets) == len(names) == 1:
        return []
    return [
        each
        for each in earlier.targets
        if each.verdict == "passed" and each.name not in names and not each.group
    ]


def regressions(old: TargetReport, new: TargetReport) -> Iterator[Regression]:
    lost_devices = [device for device in old.devices if device not in new.devices]
    lost_frameworks = [name for name in FRAMEWORKS if name in old.facts and name not in new.facts]
    for device in lost_devices:
        yield Regression("device", device, f"{device} computed, and no longer does")
    for name in lost_frameworks:
        yield Regression("framework", name, f"{name} worked, and no longer does")
    for name in FRAMEWORKS:
        kept = new.facts.get(name, {}).get("archs", ())
        for arch in old.facts.get(name, {}).get("archs", ()) if name in new.facts else ():
            if arch not in kept:
                yield Regression("arch", f"{name},{arch}", f"{name} had code for {arch}, and no longer has")
    now = {check.id: check for check in new.checks}
    for before in old.checks:
        after = now.get(before.id)
        # `baseline.*` compared the old report with a still older one, and is not the target's to keep.
        if before.status != "passed" or before.suite == "baseline":
            continue
        if after is None:
            if before.device not in lost_devices and before.backend not in lost_frameworks:
                yield Regression("check", before.id, f"{before.id} passed, and is gone")
        elif after.status == "skipped":
            yield Regression("check", before.id, f"{before.id} passed, and is skipped: {after.message}")
        elif after.status in ("failed", "error", "blocked"):
            yield Regression("red", before.id, f"{before.id} passed, and is now {after.status}")
        elif slower := _slowdown(old, before, new, after):
            yield Regression("rate", before.id, slower)


def changed_versions(old: TargetReport, new: TargetReport) -> Iterator[tuple[str, str | None, str | None]]:
    before, after = _versions(old), _versions(new)
    for name in {**before, **after}:
        if before.get(name) != after.get(name):
            yield name, before.get(name), after.get(name)


def inspect(old: TargetReport, new: TargetReport) -> Iterator[Result]:
    """The regressions as checks. What is red already has a cause of its own, which this would only repeat."""
    red = [check for check in new.checks if check.status in ("failed", "error", "blocked")]
    explained = {check.backend for check in red} | {check.device for check in red}
    found = [each for each in regressions(old, new) if each.kind != "red" and each.subject not in explained]
    for kind, subject, message in found:
        yield failed(f"baseline.{kind}[{subject}]", "too-slow" if kind == "rate" else "regression", message)
    if not found and not red:
        yield passed("baseline.compared", f"nothing was lost since {old.name}")


def _slowdown(old: TargetReport, before: Check, new: TargetReport, after: Check) -> str | None:
    then, now = before.metrics.get("rate"), after.metrics.get("rate")
    if not (then and now and after.status == "passed" and _models(old, before) == _models(new, after)):
        return None
    if now.value >= then.value * (1 - TOLERATED_SLOWDOWN):
        return None
    return (
        f"{after.id} fell by {1 - now.value / then.value:.0%}, from {then.value:.4g} to {now.value:.4g} "
        f"{now.unit}"
    )


def _models(target: TargetReport, check: Check) -> list[str]:
    return [gpu.model for gpu in target.gpus if check.device in (gpu.name, None)]


def _versions(target: TargetReport) -> dict[str, str]:
    system = target.facts.get("system", {})
    described = {key: system[key] for key in ("os", "kernel", "libc") if key in system}
    packages = {
        name: version
        for name, version in target.facts.get("packages", {}).items()
        if not name.startswith("tensorflow")
    }
    return (
        packages
        | target.versions
        | described
        | ({"image": target.image.digest or target.image.id} if target.image else {})
    )

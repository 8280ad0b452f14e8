"""Many targets seen together: which share a cause, and which differ from their peers. No verdict changes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from gpu_validate.report import words
from gpu_validate.report.model import Cause, Report, TargetReport
from gpu_validate.report.rates import Rate, rates

SLOW = 0.10  # of the median
FEWEST_READINGS = 3
LISTED_ONE_BY_ONE = 6
# These are met on the machine, but come of the job's own limits and settings, or of another job.
_NO_REASON_TO_DRAIN = {
    "deadline",
    "out-of-memory",
    "gpu-busy",
    "gpus-changed",
    "unmeasured",
    "igpu-first",
    "compat-unsupported-gpu",
}


@dataclass(slots=True)
class CauseGroup:
    """The targets that share a cause's id, each with the cause as it was found there."""

    found: list[tuple[str, Cause]] = field(default_factory=list)

    @property
    def cause(self) -> Cause:
        return self.found[0][1]

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.found))

    def variants(self, limit: int = 4) -> list[str]:
        """Where the targets were not all told the same, each wording with its targets."""
        said = shared(
            (cause.summary + ("" if cause.fix == self.cause.fix else f"; fix: {cause.fix}"), name)
            for name, cause in self.found
        )
        lines = [f"{names(who)}: {summary}" for summary, who in said.items()]
        return words.some(lines, limit) if len(lines) > 1 else []


@dataclass(slots=True)
class Difference:
    """Targets that are unlike the majority, in one respect."""

    targets: list[str]
    summary: str
    suite: str | None = None  # of a rate that is slow


@dataclass(slots=True)
class Fleet:
    """`grouped` says that the targets are Slurm nodes, or too many to read one by one."""

    grouped: bool
    causes: list[CauseGroup]
    warnings: list[CauseGroup]
    waivers: dict[str, list[str]]
    differences: list[Difference]
    bad: dict[str, str]


def analyse(report: Report) -> Fleet:
    targets = report.targets
    grouped = len(targets) > LISTED_ONE_BY_ONE or sum(bool(target.node) for target in targets) > 1
    with_gpus = [
        target for target in targets if target.gpus and target.hardware and target.accelerator != "cpu"
    ]
    return Fleet(
        grouped=grouped,
        causes=_group(targets, lambda target: target.causes, grouped),
        warnings=_group(targets, lambda target: target.warnings, grouped),
        waivers=shared(
            (words.waiver(waiver), target.name) for target in targets for waiver in target.waivers
        ),
        differences=[*_unlike(with_gpus), *_slow(with_gpus)] if len(with_gpus) > 1 else [],
        bad=_bad(targets),
    )


def names(targets: Sequence[str]) -> str:
    """`gpu[01-03,07]`, as Slurm writes it."""
    if len(targets) == 1:
        return targets[0]
    from gpu_validate.matrix.hostlist import compress

    return compress(targets)


def shared(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """For each text, the targets that have it."""
    found: dict[str, list[str]] = {}
    for text, target in dict.fromkeys(pairs):
        found.setdefault(text, []).append(target)
    return found


def _group(
    targets: list[TargetReport], causes: Callable[[TargetReport], list[Cause]], grouped: bool
) -> list[CauseGroup]:
    """Root causes come first, then the most common. In a small run only equal causes are joined."""
    groups: dict[Hashable, CauseGroup] = defaultdict(CauseGroup)
    roots = set()
    for target in targets:
        for rank, cause in enumerate(causes(target)):
            groups[(cause.id, cause.side) if grouped else repr(cause)].found.append((target.name, cause))
            if rank == 0:
                roots.add(cause.id)
    if not grouped:
        return list(groups.values())
    return sorted(groups.values(), key=lambda group: (group.cause.id not in roots, -len(group.targets)))


def _bad(targets: list[TargetReport]) -> dict[str, str]:
    """Nodes have a list of their own, to drain them by, and are on it only for a fault of their machine."""
    bad = [target for target in targets if target.verdict != "passed"]
    lists = {
        "bad nodes": list(
            dict.fromkeys(each.node for each in bad if each.node and _has_faulty_machine(each))
        ),
        "bad targets": [target.name for target in bad if not target.node and len(targets) > 2],
    }
    return {label: names(found) for label, found in lists.items() if found}


def _has_faulty_machine(target: TargetReport) -> bool:
    faults = {cause.id for cause in target.causes if cause.side == "machine"} - _NO_REASON_TO_DRAIN
    if any(each.id == "gpu-busy" for each in [*target.causes, *target.warnings]):
        faults.discard("too-slow")  # the other job may have had the rest of the rate
    return bool(faults)


def _model(target: TargetReport) -> str:
    return " + ".join(sorted({gpu.model for gpu in target.gpus}))


def _unlike(targets: list[TargetReport]) -> Iterator[Difference]:
    """Nodes of one Slurm target should be alike; other targets only if they have the same GPU model."""
    cohorts = defaultdict(list)
    for target in targets:
        cohorts[target.group, None if target.group else _model(target)].append(target)
    traits: dict[str, Callable[[TargetReport], str | None]] = {
        "GPU model": _model,
        "GPU count": lambda target: str(len(target.gpus)),
        "driver": lambda target: target.versions.get("driver"),
    }
    for cohort in cohorts.values():
        for trait, read in traits.items():
            holders = shared((value, target.name) for target in cohort if (value := read(target)))
            sizes = Counter({value: len(who) for value, who in holders.items()})
            for usual, most in sizes.most_common(1):
                if most * 2 > sizes.total():
                    others = f"where {most:,} of {sizes.total():,} have {usual}"
                    del holders[usual]
                    yield from (
                        Difference(who, f"{trait} {value}, {others}") for value, who in holders.items()
                    )


def _comparable(targets: list[TargetReport]) -> Iterable[list[tuple[str, Rate]]]:
    """Readings of one measure and model. A link or a collective is held against the same one elsewhere."""
    pools = defaultdict(list)
    for target in targets:
        models = {gpu.name: gpu.model for gpu in target.gpus}
        machine = (_model(target), len(target.gpus))
        for readings in rates(target).values():
            for rate in readings:
                device = rate.check.device
                if rate.peer or device is None:
                    pools[rate.check.id, rate.unit, str(machine)].append((target.name, rate))
                elif device in models:
                    pools[rate.measure, rate.unit, models[device]].append((target.name, rate))
    return pools.values()


def _slow(targets: list[TargetReport]) -> Iterator[Difference]:
    """One line for each target and measure, with its worst reading."""
    from statistics import median

    slow = defaultdict(list)
    for pool in _comparable(targets):
        if len(pool) >= FEWEST_READINGS and len({name for name, _ in pool}) > 1:
            usual = median(rate.value for _, rate in pool)
            for name, rate in pool:
                if usual > 0 and rate.value < usual * (1 - SLOW):
                    slow[name, rate.measure].append((1 - rate.value / usual, usual, rate))
    worst = [(max(found, key=lambda one: one[0]), len(found), name) for (name, _), found in slow.items()]
    for (share, usual, rate), number, name in sorted(worst, key=lambda entry: -entry[0][0]):
        reading = f"{rate.check.id} {words.figure(rate.value)} {rate.unit}"
        more = f" (the worst of {number} slow readings)" if number > 1 else ""
        yield Difference(
            [name],
            f"{reading}, {share:.0%} under the median of {words.figure(usual)}{more}",
            rate.check.suite,
        )

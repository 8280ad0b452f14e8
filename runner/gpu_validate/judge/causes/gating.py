"""Gates: baselines and waivers."""

from collections.abc import Iterator

from gpu_validate.judge.causes.rule import Finding, Rule, cause
from gpu_validate.judge.situation import Situation


@cause(
    "regression",
    "image",
    remedy="Restore what was lost. If the change is intended, make this run's report the baseline.",
)
def regression(seen: Situation) -> Iterator[Finding]:
    """Something that the baseline had is gone: a passing check, a device, an architecture or a framework."""
    if failures := seen.failures("regression"):
        count = f"{len(failures)} regression{'s' * (len(failures) > 1)}"
        yield Finding(
            f"{count} from the baseline", failures, [each.message for each in failures], separate=True
        )


def _notice(id: str, description: str, remedy: str) -> Rule:
    """A warning that is raised after the rules have run, and is listed here for its page."""

    def find(seen: Situation) -> Iterator[Finding]:
        return iter(())

    find.__doc__ = description
    return Rule(id, "launch", find, remedy)


no_baseline = _notice(
    "no-baseline",
    "A warning: the baseline has no target of this name, so nothing was compared.",
    "Use a baseline that was made with the same target names.",
)
waiver_unused = _notice(
    "waiver-unused",
    "A warning: a waiver names this target and waived nothing in the run.",
    "Remove the waiver.",
)
waiver_expired = _notice(
    "waiver-expired",
    "A warning: a waiver's last day has passed, so it waives nothing.",
    "Mend the fault and remove the waiver, or move its `until`.",
)
waiver_refused = _notice(
    "waiver-refused",
    (
        "A warning: a waiver matches, but no computation was verified on each device, and no waiver "
        "replaces that."
    ),
    "Mend the fault, or use `hardware: false` to judge the image alone.",
)

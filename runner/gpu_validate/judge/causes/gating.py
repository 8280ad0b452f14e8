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


no_baseline = Rule(
    "no-baseline",
    "launch",
    "A warning: the baseline has no target of this name, so nothing was compared.",
    "Use a baseline that was made with the same target names.",
)
waiver_unused = Rule(
    "waiver-unused",
    "launch",
    "A warning: a waiver names this target and waived nothing in the run.",
    "Remove the waiver.",
)
waiver_expired = Rule(
    "waiver-expired",
    "launch",
    "A warning: a waiver's last day has passed, so it waives nothing.",
    "Mend the fault and remove the waiver, or move its `until`.",
)
waiver_refused = Rule(
    "waiver-refused",
    "launch",
    (
        "A warning: a waiver matches, but no computation was verified on each device, and no waiver "
        "replaces that."
    ),
    "Mend the fault, or use `hardware: false` to judge the image alone.",
)

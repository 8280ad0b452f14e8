"""Inspect a target's facts, then give every failure to the first rule that explains it."""

from dataclasses import dataclass

from gpu_validate.judge.causes.catalog import RULES
from gpu_validate.judge.causes.rule import Finding, Rule
from gpu_validate.judge.inspections import (
    agreement,
    builds,
    coverage,
    expectations,
    health,
    native,
    packages,
    support,
)
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.model import Cause

MAX_EVIDENCE = 12

_INSPECTIONS = (native, packages, expectations, builds, support, agreement, health, coverage)


@dataclass
class Diagnosed:
    rule: Rule
    finding: Finding

    @property
    def cause(self) -> Cause:
        evidence = [line for line in dict.fromkeys(self.finding.evidence) if line]
        if len(evidence) > MAX_EVIDENCE:
            evidence[MAX_EVIDENCE - 1 :] = [f"and {len(evidence) - MAX_EVIDENCE + 1} more"]
        side, fix = self.finding.side or self.rule.side, self.finding.fix or self.rule.remedy
        return Cause(self.rule.id, side, self.finding.summary, evidence, fix)


def inspect(seen: Situation) -> None:
    """Add the runner's own checks to `seen.results`."""
    if seen.transcript.python is None:
        return  # the agent never spoke
    for inspection in _INSPECTIONS:
        for result in list(inspection.inspect(seen)):
            # In a run that was cut short, what seems absent may only not have been reported yet.
            if seen.transcript.obstacle and result.get("status") == "failed":
                del result["status"]
            seen.results[result["id"]] = result


def diagnose(seen: Situation) -> list[Diagnosed]:
    """Causes and warnings, root cause first."""
    seen.unexplained = [
        Failure.of(each) for each in seen.results.values() if each.get("status") in ("failed", "error")
    ]
    if obstacle := seen.transcript.obstacle:
        seen.unexplained.append(Failure("launch", obstacle.kind, obstacle.message, output=obstacle.output))
    elif reason := _why_no_answer(seen):
        seen.unexplained.append(Failure("launch", *reason))
    found = []
    for rule in RULES.values():
        for finding in rule.find(seen):
            found.append(Diagnosed(rule, finding))
            explained = set(finding.explains)
            seen.unexplained = [failure for failure in seen.unexplained if failure not in explained]
    return found


def _why_no_answer(seen: Situation) -> tuple[str, str] | None:
    """The last guard against a false green: nothing failed, and yet not everything was shown."""
    if seen.unexplained:
        return None
    if not coverage.is_proven(seen):
        if not coverage.lacks_framework(seen):
            return "nothing", f"nothing computed on the {seen.accelerator} accelerator"
        beside = "" if seen.gpus else ", and no GPU was exercised"
        return "nothing", f"neither torch nor TensorFlow is installed{beside}"
    if silent := [
        id for id in {**seen.transcript.planned, **seen.results} if "status" not in seen.results.get(id, {})
    ]:
        return "stream-cut", f"{silent[0]} was planned, and gave no result"
    return None

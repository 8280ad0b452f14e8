"""Known faults that do not fail a run. They stay visible in every report."""

from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatchcase

from gpu_validate.judge.causes import gating
from gpu_validate.judge.causes.catalog import RULES
from gpu_validate.judge.diagnosis import Diagnosed
from gpu_validate.matrix.model import Waiver
from gpu_validate.report.model import AppliedWaiver, Cause, Check, TargetReport


def apply(
    report: TargetReport, found: Sequence[Diagnosed], waivers: Sequence[Waiver], today: date, *, proven: bool
) -> None:
    """Nothing is waived unless the target is `proven`: it ran to its end, and each device computed."""
    for waiver in waivers:
        if not any(fnmatchcase(name, waiver.target) for name in (report.name, report.group or report.name)):
            continue
        applied = AppliedWaiver(
            waiver.reason, "unused", waiver.cause, waiver.check, str(waiver.until) if waiver.until else None
        )
        report.waivers.append(applied)
        causes, checks = _matched(report, found, waiver)
        if waiver.until and waiver.until < today:
            applied.state = "expired"
            report.warnings.append(
                gating.waiver_expired.cause(f"{_name(applied)} expired on {applied.until}")
            )
        elif (causes or checks) and not proven:
            report.warnings.append(
                gating.waiver_refused.cause(f"{_name(applied)} cannot stand in for a computation")
            )
        elif causes or checks:
            applied.state, applied.waived = "used", causes
            for check in checks:
                check.status = "waived"
            report.causes = [cause for cause in report.causes if cause not in causes]
            report.warnings = [warning for warning in report.warnings if warning not in causes]


def warn_of_unused(reports: Sequence[TargetReport]) -> None:
    """A waiver that any of its targets needed is in use. One whose targets gave no full answer may be."""
    needed = {
        _key(waiver)
        for report in reports
        for waiver in report.waivers
        if waiver.state != "unused" or _is_partial(report)
    }
    for report in reports:
        for waiver in report.waivers:
            if _key(waiver) not in needed:
                report.warnings.append(gating.waiver_unused.cause(f"{_name(waiver)} waived nothing"))


def _is_partial(report: TargetReport) -> bool:
    unanswered = any(RULES[cause.id].verdict == "incomplete" for cause in report.causes)
    return unanswered or not report.checks or any(check.status == "blocked" for check in report.checks)


def _matched(
    report: TargetReport, found: Sequence[Diagnosed], waiver: Waiver
) -> tuple[list[Cause], list[Check]]:
    """The causes and warnings that the waiver would remove, and the checks that it would mark."""
    standing = [cause for cause in report.causes + report.warnings if RULES[cause.id].verdict == "failed"]
    red = [check for check in report.checks if check.cause and check.status != "waived"]
    if waiver.cause:
        causes = [cause for cause in standing if fnmatchcase(cause.id, waiver.cause)]
        return causes, [check for check in red if check.cause in {cause.id for cause in causes}]
    checks = [check for check in red if _names(waiver.check or "", check.id)]
    # A cause goes when all that it accounts for is waived: a check that it blocks has shown nothing.
    left = [check for check in red if check not in checks]
    blocking = {check.cause for check in left if check.status == "blocked"}
    known = {check.id for check in report.checks} - {check.id for check in left}
    settled = [
        each.cause
        for each in found
        if each.finding.explains and all(failure.id in known for failure in each.finding.explains)
    ]
    return [cause for cause in standing if cause in settled and cause.id not in blocking], checks


def _names(pattern: str, id: str) -> bool:
    """Brackets are part of every id, so only * and ? are special. The labels may be left off."""
    glob = pattern.replace("[", "[[]")
    return fnmatchcase(id, glob) or fnmatchcase(id.partition("[")[0], glob)


def _key(waiver: AppliedWaiver) -> tuple[str | None, ...]:
    return waiver.cause, waiver.check, waiver.reason, waiver.until


def _name(waiver: AppliedWaiver) -> str:
    return f"the waiver of {waiver.cause or waiver.check}"

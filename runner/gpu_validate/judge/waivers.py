"""Known faults that do not fail a run. They stay visible in every report."""

from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatchcase

from gpu_validate.judge.causes import gating
from gpu_validate.judge.causes.catalog import RULES
from gpu_validate.matrix.model import Waiver
from gpu_validate.report.model import AppliedWaiver, Cause, Check, TargetReport


def apply(report: TargetReport, waivers: Sequence[Waiver], today: date, *, proven: bool) -> None:
    """`proven` is whether a computation was verified on each device, without which nothing is waived."""
    for waiver in waivers:
        if not any(fnmatchcase(name, waiver.target) for name in (report.name, report.group or report.name)):
            continue
        applied = AppliedWaiver(
            waiver.reason, "unused", waiver.cause, waiver.check, str(waiver.until) if waiver.until else None
        )
        report.waivers.append(applied)
        causes, checks = _matched(report, waiver)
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
        if waiver.state != "unused"
        or not report.devices
        or any(check.status == "blocked" for check in report.checks)
    }
    for report in reports:
        for waiver in report.waivers:
            if _key(waiver) not in needed:
                report.warnings.append(gating.waiver_unused.cause(f"{_name(waiver)} waived nothing"))


def _matched(report: TargetReport, waiver: Waiver) -> tuple[list[Cause], list[Check]]:
    """The causes and warnings that the waiver would remove, and the checks that it would mark."""
    waivable = {
        cause.id for cause in report.causes + report.warnings if RULES[cause.id].verdict == "failed"
    } - {"deadline"}
    red = [check for check in report.checks if check.cause in waivable and check.status != "waived"]
    if waiver.cause:
        ids = {id for id in waivable if fnmatchcase(id, waiver.cause)}
        checks = [check for check in red if check.cause in ids]
    else:
        checks = [check for check in red if _names(waiver.check or "", check.id)]
        # A cause goes when all that it accounts for is waived: a check that it blocks has shown nothing.
        waived = {check.id for check in checks}
        ids = {check.cause or "" for check in checks} - {
            check.cause for check in red if check.id not in waived
        }
    return [cause for cause in report.causes + report.warnings if cause.id in ids], checks


def _names(pattern: str, id: str) -> bool:
    """Brackets are part of every id, so only * and ? are special. The labels may be left off."""
    glob = pattern.replace("[", "[[]")
    return fnmatchcase(id, glob) or fnmatchcase(id.partition("[")[0], glob)


def _key(waiver: AppliedWaiver) -> tuple[str | None, ...]:
    return waiver.cause, waiver.check, waiver.reason, waiver.until


def _name(waiver: AppliedWaiver) -> str:
    return f"the waiver of {waiver.cause or waiver.check}"

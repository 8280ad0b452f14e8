"""From what each target said to the report of the run."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from gpu_validate.judge import baseline, waivers
from gpu_validate.judge.causes import gating, launch
from gpu_validate.judge.causes.catalog import RULES
from gpu_validate.judge.describe import describe
from gpu_validate.judge.diagnosis import diagnose, inspect
from gpu_validate.judge.inspections import coverage
from gpu_validate.judge.secrets import Redactor
from gpu_validate.judge.situation import Situation
from gpu_validate.launch.transcript import Transcript
from gpu_validate.matrix.model import Target, Waiver
from gpu_validate.report.model import Report, TargetReport, overall


@dataclass(frozen=True)
class Policy:
    """What a run asks of all its targets."""

    today: date
    waivers: Sequence[Waiver] = ()
    strict: bool = False
    baseline: Report | None = None
    whole_matrix: bool = True  # or else a target of the baseline that is missing was only not selected


def judge_run(
    transcripts: Sequence[tuple[Target, Transcript]], policy: Policy, environ: Mapping[str, str]
) -> Report:
    reports = []
    for target, transcript in transcripts:
        try:
            report = _judge(target, transcript, policy, alone=len(transcripts) == 1)
        except Exception as error:
            cause = launch.internal_error.cause(repr(error), traceback.format_exc().splitlines()[-4:-1])
            report = TargetReport(
                transcript.name, "incomplete", target.accelerator, target.hardware, causes=[cause]
            )
        Redactor(target, transcript, environ).redact(report)
        reports.append(report)
    waivers.warn_of_unused(reports)
    if policy.baseline and policy.whole_matrix:
        for lost in baseline.gone(policy.baseline, {report.name for report in reports}):
            cause = gating.regression.cause("the baseline has this target, and this run does not")
            reports.append(TargetReport(lost.name, "failed", lost.accelerator, lost.hardware, causes=[cause]))
    for report in reports:
        if policy.strict:
            report.causes, report.warnings = report.causes + report.warnings, []
        report.verdict = (
            overall(RULES[cause.id].verdict for cause in report.causes) if report.causes else "passed"
        )
    return Report(verdict=overall(report.verdict for report in reports), targets=reports)


def _judge(target: Target, transcript: Transcript, policy: Policy, *, alone: bool) -> TargetReport:
    seen = Situation(target, transcript)
    inspect(seen)
    earlier = baseline.counterpart(policy.baseline, transcript.name, alone=alone) if policy.baseline else None
    if earlier and not transcript.obstacle:
        seen.results.update(
            (result["id"], result) for result in baseline.inspect(earlier, describe(seen, []))
        )
    found = diagnose(seen)
    report = describe(seen, [each for each in found if each.finding.explains])
    report.warnings = [each.cause for each in found if not each.finding.explains]
    if policy.baseline and not earlier:
        report.warnings.append(gating.no_baseline.cause(f"the baseline has no target named {report.name}"))
    proven = coverage.is_proven(seen) and not transcript.obstacle
    waivers.apply(report, found, policy.waivers, policy.today, proven=proven)
    return report

"""Several stored runs as one, held to a matrix if there is one."""

from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

from gpu_validate.judge.fleet import judge_fleet
from gpu_validate.judge.gating import stored
from gpu_validate.matrix.load import load
from gpu_validate.report import files
from gpu_validate.report.merge import merge
from gpu_validate.report.model import Report


def merged(reports: Sequence[Path], matrix: Path | None, out: Path) -> Report:
    """Read, merge and judge the reports, and make `out` ready. Raises UsageError or Unwritable."""
    files.withdraw(out, [*reports, matrix])
    report = merge((path, files.read(path)) for path in reports)
    stored.require_proof(report)
    if matrix:
        stored.hold_to(report, load(matrix, environ=None), matrix.name, datetime.now(timezone.utc).date())
    files.claim(out)
    return judge_fleet(report)

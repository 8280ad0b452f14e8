"""gpu-validate report"""

from pathlib import Path

import click

from gpu_validate.cli import options
from gpu_validate.cli.output import conclude


@click.command()
@click.argument("reports", type=options.PATH, nargs=-1, metavar="REPORT.json...")
@click.option(
    "--matrix",
    type=options.PATH,
    metavar="FILE",
    help="The reports must show all that this file declares.",
)
@options.out
@options.verbose
@options.quiet
def report(reports: tuple[Path, ...], matrix: Path | None, out: Path, verbose: bool, quiet: bool) -> int:
    """Merge reports, write every format and exit as `run` does."""
    from gpu_validate.judge.gating import stored
    from gpu_validate.report import files
    from gpu_validate.report.merge import merge

    if not reports and not matrix:
        raise click.UsageError("Name at least one report.json.")
    files.withdraw(out, [*reports, matrix])
    merged = merge((path, files.read(path)) for path in reports)
    stored.require_proof(merged)
    if matrix:
        from datetime import datetime, timezone

        from gpu_validate.matrix.load import load

        stored.hold_to(merged, load(matrix, environ=None), matrix.name, datetime.now(timezone.utc).date())
    files.claim(out)
    return conclude(merged, out, reports, verbose - quiet)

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
    help="A target of this file with no report makes the result incomplete.",
)
@options.out
@options.verbose
@options.quiet
def report(reports: tuple[Path, ...], matrix: Path | None, out: Path, verbose: bool, quiet: bool) -> int:
    """Merge reports, write every format and exit as `run` does."""
    from gpu_validate.judge.causes.launch import no_report
    from gpu_validate.report import files
    from gpu_validate.report.merge import merge
    from gpu_validate.report.model import TargetReport

    if not reports and not matrix:
        raise click.UsageError("Name at least one report.json.")
    files.withdraw(out, [*reports, matrix])
    expected = []
    if matrix:
        from gpu_validate.matrix.load import load

        cause = no_report.cause(f"{matrix.name} has this target, and no report does")
        targets = load(matrix, environ=None).targets
        expected = [
            TargetReport(each.name, "incomplete", each.accelerator, each.hardware, causes=[cause])
            for each in targets
        ]
    merged = merge(((path, files.read(path)) for path in reports), expected)
    files.claim(out)
    return conclude(merged, out, reports, verbose - quiet)

"""gpu-validate run"""

import os
from pathlib import Path
from typing import Any

import click

from gpu_validate.cli import options
from gpu_validate.cli.output import conclude, remark


@click.command()
@click.argument("matrix", type=options.PATH, required=False)
@options.target
@options.image
@options.python
@options.accelerator
@options.hardware
@options.framework
@click.option(
    "--suite", "suites", multiple=True, metavar="NAME", help="Suites by name, instead of a level. Repeatable."
)
@click.option("--level", metavar="LEVEL", help="quick (the default), standard or burn.")
@click.option("--duration", metavar="TIME", help="How long the burn level's stress runs (10m).")
@click.option(
    "--require",
    multiple=True,
    metavar="SPEC",
    help="A package that must import, like 'torch>=2.4'. Repeatable.",
)
@click.option("--expect-gpus", metavar="COUNT", help="The number of usable GPUs, or a range like '>=2'.")
@click.option("--timeout", metavar="TIME", help="The deadline of each target (10m).")
@click.option("--check-timeout", metavar="TIME", help="The deadline of each check or import (2m).")
@options.pull
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Targets to run at once. Those on GPUs take turns.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--baseline", type=options.PATH, metavar="FILE", help="Fail on a regression from this report.json."
)
@options.out
@options.verbose
@options.quiet
def run(
    matrix: Path | None,
    jobs: int | None,
    strict: bool,
    baseline: Path | None,
    out: Path,
    verbose: bool,
    quiet: bool,
    **keys: Any,
) -> int:
    """Validate the targets of MATRIX, or one made from the options."""
    from gpu_validate.api.interruption import Interruption

    with Interruption() as interruption:
        from gpu_validate.api.run import Settings, run
        from gpu_validate.cli.progress import watching
        from gpu_validate.matrix.options import Options

        if not matrix and not quiet and os.path.isfile("matrix.yaml"):
            remark("./matrix.yaml is not used unless you name it: gpu-validate matrix.yaml")
        with watching(quiet=quiet) as watcher:
            report = run(
                matrix, Options(**keys), Settings(out, jobs, strict, baseline), watcher, interruption
            )
    return conclude(report, out, [baseline], verbose - quiet)

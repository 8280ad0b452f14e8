"""Options that several commands share."""

from pathlib import Path
from typing import Any

import click

from gpu_validate_suites.contract.frameworks import FRAMEWORKS

DEFAULT_OUT = "gpu-validate-results"


class _NamedPath(click.Path):
    """A path that is not empty: an unset variable in a script must not come to mean the working folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if not str(value).strip():
            self.fail("it is empty, and names nothing.", param, ctx)
        return Path(value)


PATH = _NamedPath(readable=False)  # whoever opens it has better words for what else is wrong

target = click.option(
    "--target", "targets", multiple=True, metavar="NAME", help="Only these targets; globs work. Repeatable."
)
image = click.option("--image", metavar="IMAGE", help="Run in this container image.")
python = click.option(
    "--python", metavar="PATH", help="The target's interpreter, or an environment's folder."
)
accelerator = click.option(
    "--accelerator",
    metavar="KIND",
    help="cuda, rocm, gpu, cpu, mps, xpu, mlu, or auto: the GPUs that are present.",
)
hardware = click.option(
    "--hardware/--no-hardware",
    default=None,
    help="--no-hardware judges the image alone, on a machine with no GPU.",
)
framework = click.option(
    "--framework",
    "frameworks",
    multiple=True,
    metavar="NAME",
    help=f"{', '.join(FRAMEWORKS)} or none. Repeatable.",
)
pull = click.option("--pull", metavar="WHEN", help="always, missing (the default) or never.")
out = click.option(
    "--out",
    type=PATH,
    default=DEFAULT_OUT,
    metavar="DIR",
    help=f"Where the reports go ({DEFAULT_OUT}).",
)
verbose = click.option("-v", "--verbose", is_flag=True, help="List every check, with tracebacks.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print only what did not pass.")

"""Write to the terminal."""

import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from gpu_validate.report.model import Report


def say(text: str, stream: TextIO | None = None) -> None:
    """Output that nobody takes, as after `| head`, must not cost the run its reports or its exit code."""
    with contextlib.suppress(OSError):
        print(text, file=stream or sys.stdout, flush=True)


def complain(message: str) -> None:
    from gpu_validate.report.text import sanitise

    say(f"gpu-validate: {sanitise(message)}" if "\n" not in message else sanitise(message), sys.stderr)


def conclude(report: "Report", out: Path, inputs: Sequence[Path | None], verbosity: int) -> int:
    """Write the reports and show the result, which is worth seeing even if they cannot be written."""
    from gpu_validate.report import files, terminal

    written = None
    try:
        files.write(report, out, inputs)
        written = out
    finally:
        color = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        if text := terminal.render(report, out=written, verbosity=verbosity, color=color):
            say(text.rstrip("\n"))
    return report.exit_code

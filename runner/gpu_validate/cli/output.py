"""Write to the terminal."""

import contextlib
import os
import select
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from gpu_validate.api.interruption import Interruption
from gpu_validate.cli.process import exit_soon
from gpu_validate.errors import Unwritable

if TYPE_CHECKING:
    from gpu_validate.report.model import Report


def say(text: str, stream: TextIO | None = None) -> None:
    """Print, ignoring errors: a closed pipe must not cost the run its reports or its exit code."""
    with contextlib.suppress(OSError):
        print(text, file=stream or sys.stdout, flush=True)


def deliver(text: str) -> None:
    """Print a command's result. Raises Unwritable, except when the reader has closed the pipe."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        pass
    except OSError as error:
        raise Unwritable(f"cannot write to standard output: {error.strerror}") from None


def remark(text: str) -> None:
    """A line of progress. It is dropped if nobody is reading, so that it holds no target up."""
    with contextlib.suppress(OSError):  # Windows cannot tell
        if not select.select([], [2], [], 0.2)[1]:
            return
    say(text, sys.stderr)


def complain(message: str) -> None:
    from gpu_validate.report.text import sanitise

    say(f"gpu-validate: {sanitise(message)}" if "\n" not in message else sanitise(message), sys.stderr)


def conclude(report: "Report", out: Path | None, inputs: Sequence[Path | None], verbosity: int) -> None:
    """Write the reports and show the result, which is worth seeing even if they cannot be written."""
    from gpu_validate.report import files, terminal

    written, interruption = None, Interruption()
    try:
        with interruption:
            if out:
                files.write(report, out, inputs)
        written = out
    finally:
        if signal := report.signal or interruption.signal:
            exit_soon(signal)
        color = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        if text := terminal.render(report, out=written, verbosity=verbosity, color=color):
            say(text.rstrip("\n"))

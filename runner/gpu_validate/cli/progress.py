"""Show what the targets are doing: a live display on a terminal, plain lines in a pipe."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gpu_validate.cli.output import remark
from gpu_validate.launch.order import Watcher
from gpu_validate.report.text import one_line

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

QUIET_SPELL = 30.0  # seconds after which a log gets a sign of life
MAX_ROWS = 12


@contextmanager
def watching(*, quiet: bool) -> Iterator[Watcher]:
    if quiet:
        yield Watcher()
    elif sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        display = _Display()
        try:
            yield display
        finally:
            display.close()
    else:
        yield _Lines()


class _Lines(Watcher):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_line = time.monotonic()

    def stage(self, target: str, text: str) -> None:
        with self._lock:
            self._last_line = time.monotonic()
            remark(one_line(f"{target}: {text}"))

    def activity(self, target: str, text: str, share: float | None = None) -> None:
        if time.monotonic() - self._last_line > QUIET_SPELL:
            self.stage(target, text if share is None else f"{text} ({share:.0%})")


class _Display(Watcher):
    """The live display. It imports rich at the first activity, while the target is busy anyway."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._progress: Progress | None = None
        self._rows: dict[str, TaskID] = {}

    def stage(self, target: str, text: str) -> None:
        self.activity(target, text)

    def activity(self, target: str, text: str, share: float | None = None) -> None:
        with self._lock:
            progress = self._progress = self._progress or _start()
            if target not in self._rows:
                if len(self._rows) >= MAX_ROWS:
                    return
                self._rows[target] = progress.add_task(one_line(target, 40), total=1.0, text="")
            progress.update(self._rows[target], text=one_line(text, 200), completed=min(share or 0.0, 0.999))

    def finished(self, target: str) -> None:
        with self._lock:
            if self._progress and target in self._rows:
                self._progress.remove_task(self._rows.pop(target))

    def close(self) -> None:
        if self._progress:
            self._progress.stop()


def _start() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
    from rich.table import Column

    console = Console(stderr=True)
    console.width -= 3  # or the ^C that a terminal echoes wraps the last row, and leaves one behind
    progress = Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", style="bold", markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[text]}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=console,
        transient=True,
        expand=True,
        redirect_stdout=False,
    )
    progress.start()
    return progress

"""The program's start and end: it ends with a true exit code, whatever became of its standard streams."""

import gc
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from gpu_validate.api.interruption import handle_signals
from gpu_validate.errors import Interrupted

LAST_WORDS = 3.0  # seconds for which an interrupted program still waits for its output to be read


def run_and_exit(main: Callable[[], int], encoding: str | None = None) -> NoReturn:
    _fill_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        handle_signals(_interrupt)
        code = main()
        handle_signals(lambda *_: os._exit(code))
    except Interrupted as interrupted:
        os._exit(128 + interrupted.signal)
    gc.freeze()  # there is nothing to gain from collecting on the way out
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError:
        os._exit(code)  # or else Python would make it 120
    sys.exit(code)


def exit_soon(signal: int) -> None:
    """Exit in a few seconds, even if the remaining output blocks. For use after a signal's clean-up."""
    timer = threading.Timer(LAST_WORDS, os._exit, [128 + signal])
    timer.daemon = True
    with suppress(RuntimeError):
        timer.start()


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    raise Interrupted(number)


def _fill_closed_streams() -> None:
    """Occupy the descriptors of closed standard streams, so that no file gets one. Using them fails."""
    for name, mode, flags in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_RDONLY),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode, encoding="utf-8"))

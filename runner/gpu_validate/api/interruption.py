"""Turn a signal into a request to stop, so that targets are cleaned up and the reports still written."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from gpu_validate.errors import Interrupted

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def handle_signals(handler: Callable[[int, FrameType | None], None]) -> dict[int, Any]:
    """Install `handler`, and return the handlers that it replaced. Only the main thread can."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    # nohup ignores SIGHUP on purpose.
    wanted = (each for each in _SIGNALS if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN)
    return {number: signal.signal(number, handler) for number in wanted}


class Interruption:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.signal: int | None = None
        self._at_once = False

    def __enter__(self) -> "Interruption":
        self._previous = handle_signals(self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Let a signal raise Interrupted inside a step that may block, such as reading a pipe."""
        self._at_once = True
        try:
            if self.signal:
                raise Interrupted(self.signal)
            yield
        finally:
            self._at_once = False

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal = number
            self.stop.set()
            if self._at_once:
                raise Interrupted(number)

"""A program of this machine, with pipes to it. It and its children end when the runner does."""

import contextlib
import io
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Container, Mapping, Sequence
from typing import cast

from gpu_validate.launch import users_python
from gpu_validate.launch.conversation import Sink
from gpu_validate.launch.guard import Guard
from gpu_validate.launch.order import Order
from gpu_validate.launch.waiting import any_done, in_background
from gpu_validate_suites.agent import lifetime

TERM_TIMEOUT = 3.0
DRAIN_TIMEOUT = 5.0

_END_GROUP = (
    'kill -s TERM -- "-$1"; kill -s CONT -- "-$1"; '
    'for _ in 1 2 3; do kill -s 0 -- "-$1" || exit; sleep 1; done; kill -s KILL -- "-$1"'
)


class CannotStart(Exception):
    """The program is absent, or cannot be run. The message is the system's."""


class Command:
    def __init__(
        self, arguments: Sequence[str], env: Mapping[str, str] | None = None, without: Container[str] = ()
    ) -> None:
        """Start it in its own session, where it gets no Ctrl-C and no terminal. Raises CannotStart."""
        inherited = {name: value for name, value in os.environ.items() if name not in without}
        self._guard = Guard("/bin/sh", "-c", _END_GROUP, "gpu-validate-guard")
        try:
            self._process = subprocess.Popen(
                arguments,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env={**inherited, "PATH": users_python.search_path(), **(env or {})},
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            self._guard.dismiss()
            raise error if lifetime.what_ran_out(error) else CannotStart(error.strerror) from None
        self._guard.watch(self._process.pid)
        self._input = cast(io.FileIO, self._process.stdin)
        try:
            self._exit = in_background(self._process.wait)
        except RuntimeError:
            with self._process:
                lifetime.kill_group(self._process.pid)
            self._guard.dismiss()
            raise

    def __enter__(self) -> "Command":
        return self

    def __exit__(self, *_: object) -> None:
        self.hang_up()
        self.kill()
        self._guard.dismiss()

    @property
    def code(self) -> int | None:
        return self._process.returncode

    @property
    def ending(self) -> str:
        if self.code is not None and -self.code in set(signal.Signals):
            return f"was killed by {signal.Signals(-self.code).name}"
        return f"exited with code {self.code}"

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._input.write(rest) :]

    def carry(self, output: Sink, errors: Sink) -> None:
        pipes = ((self._process.stdout, output), (self._process.stderr, errors))
        readers = [in_background(_drain, pipe, sink) for pipe, sink in pipes]
        # The end of the pipes says nothing: children keep them open, as ssh's shared connection does.
        self._exit.result()
        lifetime.kill_group(self._process.pid)
        for reader, timeout in zip(readers, (DRAIN_TIMEOUT, 0.5), strict=True):
            if any_done(reader, within=timeout):
                reader.result()

    def finish(self, order: Order, output: Sink, errors: Sink, within: float = math.inf) -> bool:
        """Let a program that takes no input run to its end. False if it took too long."""
        self.hang_up()
        due, ended = time.monotonic() + within, in_background(self.carry, output, errors)
        while not any_done(ended) and time.monotonic() < due:
            order.raise_if_stopped()
        return ended.done()

    def hang_up(self) -> None:
        self._input.close()

    def kill(self) -> None:
        """End it, with SIGTERM first: srun then gives its nodes back, and an agent ends its workers."""
        if self._exit.done():
            return
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGTERM)
                os.killpg(self._process.pid, signal.SIGCONT)
            any_done(self._exit, within=TERM_TIMEOUT)
        lifetime.kill_group(self._process.pid)
        any_done(self._exit, within=TERM_TIMEOUT)


def _drain(pipe: io.FileIO, sink: Sink) -> None:
    with pipe:
        while data := pipe.read(1 << 16):
            sink(data)

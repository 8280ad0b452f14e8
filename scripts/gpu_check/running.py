"""Run one step under a deadline, with its output on the terminal and in a log."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

GRACE = 5  # seconds, for gpu-validate to stop its workers and write its reports
REAPING = 1  # a process that is stuck in the driver outlives SIGKILL


def run(command, log, seconds, **options):
    """Returns the step's entry in the summary. Stopping a step that is late is part of `seconds`."""
    started = time.monotonic()
    deadline = started + max(seconds - GRACE - REAPING, seconds / 2)
    # A file and not a pipe, which a stuck child would hold open.
    with open(log, "wb") as output, open(log, "rb") as written:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, start_new_session=True, **streams, **options)
        try:
            while not _ended(process, 0.1) and time.monotonic() < deadline:
                _show(written)
        finally:
            late = process.poll() is None
            if late:
                _stop(process, max(0, min(GRACE, started + seconds - REAPING - time.monotonic())))
            _show(written)
    result = {"passed": process.returncode == 0 and not late, "exit": process.returncode, "timed_out": late}
    return result | {"seconds": round(time.monotonic() - started, 1)}


def _ended(process, seconds):
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _stop(process, grace):
    for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, REAPING)):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        _ended(process, seconds)


def _show(written):
    sys.stdout.flush()
    sys.stdout.buffer.write(written.read())
    sys.stdout.buffer.flush()

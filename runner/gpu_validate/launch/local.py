"""Run the agent in an interpreter of this machine."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
from importlib.util import find_spec

from gpu_validate.launch import bundle, user_tests
from gpu_validate.launch.listener import Listener
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import Obstacle, Transcript
from gpu_validate_suites.agent import handover
from gpu_validate_suites.levels import FRAMEWORKS


def default_python() -> str:
    """Our own interpreter if it has a framework. Otherwise we were installed apart, as pipx does."""
    if any((spec := find_spec(name)) and spec.origin for name in FRAMEWORKS):
        return sys.executable
    return shutil.which("python3") or sys.executable


def run(order: Order) -> list[Transcript]:
    target = order.target
    python = target.python or default_python()
    nonce = secrets.token_hex(8)
    listener = Listener(target.name, nonce, order.watcher)
    payload = handover.payload(user_tests.added_to(bundle.suites(compress=False), target), {"nonce": nonce, "request": order.request()})
    with order.turn:
        started = time.monotonic()
        try:
            process = subprocess.Popen(
                [python, "-c", handover.program()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env={**os.environ, **target.env},
                start_new_session=True,
            )
        except OSError as error:
            return [
                Transcript(target.name, obstacle=Obstacle("python-missing", f"{python}: {error.strerror}"))
            ]
        order.watcher.stage(target.name, f"running in {python}")

        def pump(pipe, sink):
            while data := pipe.read(1 << 16):
                sink(data)

        def send():
            with contextlib.suppress(OSError):
                view = memoryview(payload)
                while view:
                    view = view[process.stdin.write(view) :]

        threads = [
            threading.Thread(target=pump, args=a, daemon=True)
            for a in ((process.stdout, listener.feed), (process.stderr, listener.errors.feed))
        ]
        for thread in [*threads, threading.Thread(target=send, daemon=True)]:
            thread.start()
        while threads[0].is_alive() and not order.stop.is_set():
            threads[0].join(0.1)
        process.stdin.close()
        process.wait()
        threads[1].join(1)
    transcript = listener.transcript
    transcript.seconds = time.monotonic() - started
    transcript.obstacle = listener.obstacle(f"it exited with code {process.returncode}")
    if order.stop.is_set() and not listener.ending:
        transcript.obstacle = Obstacle("interrupted", "the run was interrupted")
    return [transcript]

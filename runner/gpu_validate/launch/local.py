"""Run the agent in an interpreter of this machine."""

import shutil
import sys
from importlib.util import find_spec

from gpu_validate.launch.command import Command
from gpu_validate.launch.conversation import converse
from gpu_validate.launch.listener import Listener
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import ObstacleError, Transcript
from gpu_validate_suites.agent import handover, oom
from gpu_validate_suites.levels import FRAMEWORKS


def default_python() -> str:
    """Our own interpreter if it has a framework. Otherwise we were installed apart, as pipx does."""
    if any((spec := find_spec(name)) and spec.origin for name in FRAMEWORKS):
        return sys.executable
    return shutil.which("python3") or shutil.which("python") or sys.executable


def run(order: Order) -> list[Transcript]:
    target = order.target
    python = target.python or default_python()
    with order.taking_turn():
        order.raise_if_stopped()
        listener, oom_kills = Listener(target.name, order.watcher), oom.kills()
        try:
            command = Command([python, "-c", handover.program()], target.env)
        except OSError as error:
            raise ObstacleError("python-missing", f"{python}: {error.strerror}") from None
        with command:
            order.stage(f"running in {python}")
            cutoff = converse(order, command, listener, min(order.patience, order.timeout))
    transcript = listener.conclude(cutoff, f"{python} {command.fate}")
    transcript.out_of_memory = not cutoff and command.code == -oom.SIGNAL and oom.kills() > oom_kills
    return [transcript]

"""Time commands in turns, so that whatever else the machine does falls on all of them alike."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("gpu-validate"))
# An installed program has its bytecode cached.
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

Command = Sequence[str]


def side_by_side(commands: Sequence[Command], folder: str) -> float:
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen(command, cwd=folder, env=ENV, **quiet) for command in commands]
    if any([process.wait() for process in processes]):  # noqa: C419 (wait for all of them)
        sys.exit(f"failed: {commands}")
    return time.perf_counter() - started


def medians(contestants: Mapping[str, Sequence[Command]], rounds: int, folder: str) -> dict[str, float]:
    """The first round warms the caches and is not counted."""
    times = [
        {name: side_by_side(each, folder) for name, each in contestants.items()} for _ in range(rounds + 1)
    ]
    return {name: statistics.median(each[name] for each in times[1:]) for name in contestants}


def show(what: str, ours: float, floor: float, aim: float) -> None:
    verdict = "met" if ours / floor <= aim else "MISSED"
    print(
        f"{what:<34}{ours:7.3f} s against {floor:6.3f} s: {ours / floor:5.2f} times (aim {aim:g}, {verdict})"
    )

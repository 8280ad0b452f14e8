"""One run: load the matrix, launch its targets side by side, judge them and write the reports."""

import os
import threading
import time
import traceback
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from gpu_validate.api.interruption import Interruption
from gpu_validate.launch import dispatch
from gpu_validate.launch.order import Order, Watcher
from gpu_validate.launch.own_tests import sending
from gpu_validate.launch.own_tests.selection import Selection
from gpu_validate.launch.transcript import Obstacle, Transcript
from gpu_validate.matrix.load import load
from gpu_validate.matrix.model import Matrix, Target
from gpu_validate.matrix.options import Options
from gpu_validate.report import files
from gpu_validate.report.model import Report
from gpu_validate.version import __version__


@dataclass(frozen=True)
class Settings:
    """What a run is told beside the keys of its targets."""

    out: Path | None
    jobs: int | None = None
    strict: bool = False
    baseline: Path | None = None


def run(
    path: Path | None, options: Options, settings: Settings, watcher: Watcher, interruption: Interruption
) -> Report:
    """Everything but writing the reports. Raises UsageError or Unwritable, and then nothing ran."""
    started, clock = datetime.now(timezone.utc), time.monotonic()
    matrix, tests, baseline = _prepare(path, options, settings)
    turns: dict[Hashable, threading.Lock] = {}
    with ThreadPoolExecutor(settings.jobs or min(4, os.cpu_count() or 1)) as pool:
        launches = []
        for target, selection in zip(matrix.targets, tests, strict=True):
            gpus = dispatch.gpus_used_by(target)
            turn = turns.setdefault(gpus, threading.Lock()) if gpus else nullcontext()
            rates = _rates_to_keep(baseline, matrix, target)
            order = Order(target, watcher, interruption.stop, turn, rates, selection)
            launches.append(pool.submit(_launch, order))
        # The targets are busy importing, so this costs no time now.
        from gpu_validate.judge.verdict import Policy, judge_run

        if settings.out:
            files.preload()
        transcripts = [
            (target, each)
            for target, launch in zip(matrix.targets, launches, strict=True)
            for each in _result(launch)
        ]
    policy = Policy(
        started.date(), matrix.waivers, settings.strict, baseline, whole_matrix=not options.targets
    )
    report = judge_run(transcripts, policy, os.environ)
    report.tool, report.started = f"gpu-validate {__version__}", started.isoformat(timespec="seconds")
    report.seconds = round(time.monotonic() - clock, 3)
    if interruption.signal:
        report.signal, report.verdict = int(interruption.signal), "incomplete"
    return report


def _prepare(
    path: Path | None, options: Options, settings: Settings
) -> tuple[Matrix, list[Selection | None], Report | None]:
    if settings.out:
        files.withdraw(settings.out, [path, settings.baseline])
    baseline = files.read_baseline(settings.baseline) if settings.baseline else None
    matrix = load(path, options)
    tests = list(map(sending.select, matrix.targets))
    if settings.out:
        files.claim(settings.out, settings.baseline)
    return matrix, tests, baseline


def _rates_to_keep(baseline: Report | None, matrix: Matrix, target: Target) -> dict[str, float]:
    if not baseline:
        return {}
    from gpu_validate.judge.baseline import slowest_acceptable_rates

    return slowest_acceptable_rates(baseline, target.name, alone=len(matrix.targets) == 1)


def _launch(order: Order) -> list[Transcript]:
    name = order.target.name
    try:
        if order.stop.is_set():
            return [
                Transcript(name, obstacle=Obstacle("interrupted", "the run was interrupted before it began"))
            ]
        return dispatch.launch(order)
    except Exception as error:  # one target's trouble must not cost the others their reports
        return [Transcript(name, obstacle=Obstacle("internal-error", repr(error), traceback.format_exc()))]
    finally:
        order.watcher.finished(name)


def _result(launch: "Future[list[Transcript]]") -> list[Transcript]:
    """Wait in short spells: a signal that another thread receives does not wake this one."""
    while not wait([launch], timeout=0.1).done:
        pass
    return launch.result()

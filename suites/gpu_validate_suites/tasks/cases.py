"""Run the cases of one back end in this process, for as long as its GPUs take work from it."""

from __future__ import annotations

import functools
import itertools
import re
import threading
from typing import TYPE_CHECKING, Sequence, cast

from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.backends.base import Backend
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.checks.kit.registry import Case
from gpu_validate_suites.contract.drivers import STICKY, STICKY_IN_WORDS
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Result, planned, result_of
from gpu_validate_suites.contract.outcomes import GpuFull
from gpu_validate_suites.contract.siblings import MARGINS
from gpu_validate_suites.contract.suites import FIRST_COMPUTATION
from gpu_validate_suites.probes.machine import pci

if TYPE_CHECKING:
    from gpu_validate_suites.backends.native.backend import NativeBackend

LONGEST_SEARCH = 120.0  # seconds of load, over all GPUs, to find the one that faulted


class Poisoned(Exception):
    """A kernel's exception has left this process unable to use any GPU."""

    def __init__(self, culprits: Sequence[str] = (), in_turn: bool = False) -> None:
        self.culprits = culprits
        self.in_turn = in_turn


class CaseRunner:
    def __init__(self, worker: Worker, backend: Backend) -> None:
        self._worker = worker
        self._backend = backend
        self._unusable = set(worker.job.get("faulted", ()))

    def run(self, cases: Sequence[Case]) -> None:
        if self._backend.name == "native":
            self._make_way(cases)
        try:
            for _, group in itertools.groupby(cases, key=lambda case: case.check):
                self._run_check(list(group))
        except Poisoned as poisoned:
            self._worker.ask_for_successor(poisoned.culprits, poisoned.in_turn)
        else:
            self._backend.close()

    def _make_way(self, cases: Sequence[Case]) -> None:
        """Tell each GPU of the jobs on it, and fail those that are too full to open."""
        neighbours, full = self._worker.job["neighbours"], set()
        for gpu in cast("NativeBackend", self._backend).accelerators:
            facts = gpu.context.facts
            address = pci.parent(facts["pci"]) if "pci" in facts else None
            gpu.context.note_jobs(neighbours["listed"])
            # An integrated GPU has a small reserve of its own, and computes in the host's memory.
            if address in neighbours["full"] and not facts.get("integrated"):
                full.add(gpu.name)

        def refuse() -> None:
            raise GpuFull(
                "it was not opened, since that would take the last of the memory that another job has left"
            )

        for case in cases:
            if case.check.name == FIRST_COMPUTATION and full.intersection(case.devices):
                self._worker.step(case.as_planned(), refuse)
        self._unusable |= full

    def _run_check(self, cases: Sequence[Case]) -> None:
        check, job = cases[0].check, self._worker.job
        duration = job["duration"] if check.sustained else 0.0
        runnable = list(filter(self._can_run, cases))
        if check.together and len(runnable) > 1:
            if not job.get("in_turn"):
                self._run_together(runnable, duration)
                return
            duration = min(duration, LONGEST_SEARCH) / len(runnable)
        results = [(case, self._run_alone(case, duration)) for case in runnable if self._can_run(case)]
        if check.name in MARGINS and not check.sustained:
            self._measure_the_slow_again(results, MARGINS[check.name].of_the_usual)

    def _can_run(self, case: Case) -> bool:
        return self._unusable.isdisjoint(case.devices or self._unusable)

    def _run_alone(self, case: Case, duration: float = 0.0) -> Result:
        result = self._attempt(case, duration)
        self._worker.report(result)
        if _is_sticky(result):
            raise Poisoned(case.devices if len(case.devices) == 1 else ())
        # A device that gives wrong values is worth asking further. One that raises would only repeat itself.
        if case.check.name == FIRST_COMPUTATION and result.get("kind", "mismatch") != "mismatch":
            self._unusable.update(case.devices)
        return result

    def _run_together(self, cases: Sequence[Case], duration: float) -> None:
        errors: list[Result] = []  # held back, since another GPU may have caused them

        def run(case: Case) -> None:
            result = self._attempt(case, duration)
            (errors.append if result.get("kind") in ("driver", "exception") else self._worker.report)(result)

        threads = [threading.Thread(target=run, args=[case]) for case in cases]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if sticky := next(filter(_is_sticky, errors), None):
            # Every GPU returns the error of one. It stands as the failure of no GPU, in case it never recurs.
            of_all = planned(CheckId(cases[0].check.name, self._backend.name), self._backend.name)
            kept = {key: value for key, value in sticky.items() if key not in (*of_all, "metrics", "series")}
            self._worker.report(result_of(of_all, **kept))
            raise Poisoned(in_turn=True)
        for error in errors:
            self._worker.report(error)

    def _measure_the_slow_again(self, results: Sequence[tuple[Case, Result]], share: float) -> None:
        """The second result replaces the first, so that no GPU is blamed for one slow moment."""
        rates = [
            (case, result["metrics"]["rate"]["value"])
            for case, result in results
            if result["status"] == "passed"
        ]
        best = max((rate for _, rate in rates), default=0.0)
        for case, rate in rates:
            if rate < share * best:
                self._run_alone(case)

    def _attempt(self, case: Case, duration: float) -> Result:
        worker, check, function = self._worker, case.as_planned(), case.check.function
        devices = {device.name: device for device in self._backend.devices}
        subjects: Sequence[object] = [devices[name] for name in case.devices] or [self._backend]
        arguments = dict(case.arguments)
        if "publish" in function.__annotations__:
            arguments["publish"] = worker.publish_own
        meter = None
        if "meter" in function.__annotations__:
            baseline = worker.request["baseline_rates"].get(check["id"])
            progress = functools.partial(worker.progress, check)
            meter = arguments["meter"] = Meter(duration, worker.request["floors"], baseline, progress)
            meter.busy_gpus = worker.job["neighbours"]["listed"]
            meter.mig_instances = worker.job.get("mig_instances", ())
        return worker.attempt(check, functools.partial(function, *subjects, **arguments), meter, duration)


def _is_sticky(result: Result) -> bool:
    if result.get("kind") == "driver":
        return result["data"].get("code") in STICKY
    return result.get("kind") == "exception" and bool(re.search(STICKY_IN_WORDS, result["message"]))

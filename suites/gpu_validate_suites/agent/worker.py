"""A worker process: it runs one job, announces each step before it takes it, and reports each result."""

from __future__ import annotations

import faulthandler
import importlib
import os
import sys
import time
import traceback
from types import TracebackType
from typing import TYPE_CHECKING, Callable, Iterable, Literal, Sequence

from gpu_validate_suites.agent import headroom, lifetime, secrets, working_folder
from gpu_validate_suites.agent.origin import Origin
from gpu_validate_suites.agent.wire import Sender, shorten
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.contract.messages import Job, Planned, Request, Result, result_of
from gpu_validate_suites.contract.outcomes import Failed, RaisedElsewhere, Skip
from gpu_validate_suites.probes.libraries import loaded
from gpu_validate_suites.probes.machine import limits

if TYPE_CHECKING:
    from gpu_validate_suites.contract.facts import Facts
    from gpu_validate_suites.contract.facts.backends import FrameworkFacts, NativeFacts
    from gpu_validate_suites.contract.facts.monitor import MonitorFacts

MAX_RAW_TEXT = 200_000  # characters that the agent is given to mask; it then shortens them further
_OURS = "gpu_validate_suites"


def work(origin: Origin, sender: Sender, request: Request, job: Job) -> None:
    lifetime.die_with_parent()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable(sender.descriptor)
    worker = Worker(origin, sender, request, job)
    try:
        headroom.require(request, job, worker.installed_path)
    except headroom.Crowded as error:
        sender.send("crowded", message=str(error))
        return
    if job.get("mirrors"):
        from gpu_validate_suites.agent import mirror

        mirror.copy_on_write(job["mirrors"])
    task = importlib.import_module(f"gpu_validate_suites.tasks.{job['task']}")
    task.run(worker)
    sender.send("done")


class Worker:
    def __init__(self, origin: Origin, sender: Sender, request: Request, job: Job) -> None:
        self.origin = origin
        self.request = request
        self.job = job
        self.in_runners_folder = "" in origin.target_path and working_folder.is_the_runners(request)
        self.installed_path = [entry for entry in origin.target_path if entry or not self.in_runners_folder]
        self._sender = sender
        self._variables: dict[str, str] = {}  # those whose secrets the agent knows

    def enter_target(self, shadows: Literal["all", "accidents", "none"]) -> None:
        """Let imports behave as in the user's own job. `shadows` is what the runner's folder may hide."""
        path = self.origin.target_path
        borrowed = {
            name for name in set(sys.modules) - self.origin.target_modules if not name.startswith(_OURS)
        }
        # All of them go, since those that import the shadowed one would hide it just as well.
        if any(loaded.shadows_standard_module(name, path) for name in borrowed if "." not in name):
            for name in borrowed:
                del sys.modules[name]
        sys.path[:] = [*self.installed_path, self.origin.location]
        if self.in_runners_folder and shadows != "none":
            working_folder.Shadows(checkouts_too=shadows == "all")

    def publish(self, facts: Facts) -> None:
        """Send facts. The values under each key are added to those that were sent before."""
        for key, values in facts.items():
            self._sender.send("facts", key=key, values=values)

    def publish_own(self, values: FrameworkFacts | MonitorFacts | NativeFacts) -> None:
        """Send facts under the name of this job, which is a back end or a reading of the monitor."""
        self._sender.send("facts", key=self.job["name"], values=values)

    def plan(self, checks: Iterable[Planned]) -> None:
        """Say what is to come, so that a check that never runs is missed."""
        self._sender.send("plan", checks=list(checks))

    def progress(self, check: Planned, share: float) -> None:
        self._sender.send("progress", id=check["id"], share=share)

    def begin(self, check: Planned, extra_time: float = 0.0) -> None:
        limit = self.request["check_timeout"] + extra_time
        self._sender.send("begin", check=check, limit=limit)
        self._watch(limit)

    def attend(self, check: Planned) -> None:
        """Start on work that is no check if it goes well. A crash or a hang is put down to `check`."""
        self._sender.send("attend", check=check)
        self._watch(self.request["check_timeout"])

    def _watch(self, limit: float) -> None:
        faulthandler.enable(self._sender.descriptor)  # again, for the target's code may have turned it away
        # A thread of its own in C: it gives the stack of a deadlock that holds the GIL, too.
        faulthandler.dump_traceback_later(limit, file=self._sender.descriptor)

    def share_secrets(self) -> None:
        """Tell the agent of the secrets that the target's code has put into the environment."""
        if (variables := dict(os.environ)) != self._variables:
            self._variables = variables
            self._sender.send("secrets", found=secrets.in_variables(variables))

    def report(self, result: Result) -> None:
        if result["status"] in ("failed", "error"):
            result["data"] = {**result.get("data", {}), **loaded.snapshot(), "used": limits.memory_used()}
        if result["status"] != "passed":
            self.share_secrets()
        result["message"] = shorten(result.get("message", ""), MAX_RAW_TEXT)
        result["detail"] = shorten(result.get("detail", ""), MAX_RAW_TEXT)
        self._sender.send("result", result=result)

    def ask_for_successor(self, faulted: Sequence[str], in_turn: bool) -> None:
        """Leave the rest of the job to a new process, which spares these GPUs, or takes one at a time."""
        self._sender.send("poisoned", faulted=list(faulted), in_turn=in_turn)

    def step(self, check: Planned, function: Callable[[], object]) -> Result:
        """Run `function` as a check, under its deadline, and report its result."""
        result = self.attempt(check, function)
        self.report(result)
        return result

    def attempt(
        self,
        check: Planned,
        function: Callable[[], object],
        meter: Meter | None = None,
        extra_time: float = 0.0,
    ) -> Result:
        """As `step`, but the result is for the caller to report."""
        self.begin(check, extra_time)
        result = result_of(check, status="passed")
        started = time.perf_counter()
        try:
            function()
        except Skip as skip:
            result.update({"status": "skipped", "message": str(skip)})
        except Failed as failure:
            result.update(
                {"status": "failed", "kind": failure.kind, "message": str(failure), "data": failure.data}
            )
        except RaisedElsewhere as error:
            result.update(
                {"status": "failed", "kind": "exception", "message": str(error), "detail": error.traceback}
            )
        except BaseException as error:  # sys.exit() in an import is a failure like any other
            result = result_of(check, status="failed", **exception_fields(error))
            if causes := causes_of(error):
                result["data"] = {"innermost": shorten(_message_of(causes[-1]))}
        result["seconds"] = time.perf_counter() - started
        if meter:
            result.update({"metrics": meter.metrics, "series": meter.series})
            result.setdefault("message", meter.remark)
        return result


def exception_fields(error: BaseException, frames: TracebackType | None = None) -> dict[str, str]:
    """An exception as the judge's rules read it: `Type: message`, and a native traceback."""
    detail = "".join(traceback.format_exception(type(error), error, frames or _from_target(error)))
    return {"kind": "exception", "message": _message_of(error), "detail": detail}


def causes_of(error: BaseException) -> list[BaseException]:
    """The errors that led to this one, as its traceback shows them. The innermost is last."""
    chain = [error]
    while True:
        last = chain[-1]
        cause = last.__cause__ if last.__suppress_context__ else last.__context__
        if cause is None or any(cause is each for each in chain):
            return chain[1:]
        chain.append(cause)


def _message_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".rstrip(": ")


def _from_target(error: BaseException) -> TracebackType | None:
    """The traceback without the frames of this harness at its top."""
    frames = error.__traceback__
    while (
        frames and frames.tb_next and frames.tb_next.tb_frame.f_globals.get("__name__", "").startswith(_OURS)
    ):
        frames = frames.tb_next
    return frames

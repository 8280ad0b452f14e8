"""A second plug-in, for runs in a target: it turns each test into a check."""

from __future__ import annotations

import collections
import os
import time
from typing import Any, Generator

import pytest

from gpu_validate_suites.agent.scratch import SESSION, head_output
from gpu_validate_suites.agent.worker import Worker
from gpu_validate_suites.messages import Planned, planned, result_of
from gpu_validate_suites.plugin import DEVICE_PARAMETER, explaining

Wrapper = Generator[None, Any, None]


class Reporter:
    def __init__(self, worker: Worker, root: str) -> None:
        self._worker = worker
        self._root = root
        self._settled = set(worker.job["skip"])  # by a worker that has died since
        self._checks: dict[pytest.Item, Planned] = {}
        self._outcomes: list[dict[str, str]] = []  # of the test in progress
        self._statuses: collections.Counter[str] = collections.Counter()
        self._unrun: set[str] = set()
        self._error: BaseException | None = None  # what ended the session
        self._stopped = ""

    def conclude(self, exit_code: int) -> None:
        """Report whatever keeps the session from being a pass, where no test has said so."""
        if isinstance(self._error, pytest.UsageError):
            lines = str(self._error).splitlines()
            said = next((line.partition("error: ")[2] for line in lines if ": error: " in line), lines[0])
            self._no_answer(f"pytest refused to start: {said}")
        elif self._error:
            self._report(planned(SESSION), status="failed", **explaining.of_exception(self._error))
        elif self._unrun:
            count = f"{len(self._unrun)} of {len(self._checks)} tests did not run"
            self._no_answer(f"{count}: {self._stopped or 'pytest was told not to run them'}")
        elif self._settled or self._statuses["failed"]:
            return
        elif not self._statuses["passed"]:
            nothing = "every test was skipped" if self._statuses else "no test was collected"
            self._no_answer(f"{nothing}: {self._stopped}" if self._stopped else nothing)
        elif exit_code:
            message = f"no test failed, yet pytest exited with code {exit_code}"
            self._report(planned(SESSION), status="failed", kind="failed", message=message)

    def _no_answer(self, message: str) -> None:
        self._report(planned(SESSION), status="failed", kind="nothing", message=message)

    def _report(self, check: Planned, **fields: Any) -> None:
        self._statuses[fields["status"]] += 1
        self._unrun.discard(check["id"])
        self._worker.report(result_of(check, **fields))

    def _attend(self, check: Planned) -> None:
        head_output(check["id"])
        self._worker.attend(check)

    def _id(self, node_id: str) -> str:
        # A parameter may be the path of a data file.
        name = node_id.replace(os.path.join(self._root, ""), "").replace(self._root, ".")
        return SESSION if name in ("", ".") else f"pytest.{name}"

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        # Their own plug-ins may be off, and --strict-config refuses a setting that none has declared.
        for name in ("faulthandler_timeout", "faulthandler_exit_on_timeout", "cache_dir"):
            parser.addini(name, "set by gpu-validate")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_parse(self) -> Wrapper:
        self._note_error((yield))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        if hasattr(config.option, "numprocesses"):  # xdist's processes would be out of our sight
            vars(config.option).update(numprocesses=0, dist="no", tx=[], distload=False)
        self._note_error((yield))

    def _note_error(self, outcome: Any) -> None:
        if outcome.excinfo:
            self._error = outcome.excinfo[1]

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._error = excinfo.value

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stopped = excinfo.exconly(tryshort=True).replace("_pytest.outcomes.Exit", "pytest.exit")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        # What the process prints is kept for a failure, and should be the test's own words.
        if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
            terminal._tw._file = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        from _pytest.reports import CollectReport  # public only since pytest 7

        check = planned(self._id(collector.nodeid))
        if check["id"] in self._settled:
            return CollectReport(collector.nodeid, "passed", None, [])
        self._attend(check)
        return None

    def pytest_exception_interact(self, call: pytest.CallInfo[Any], report: Any) -> None:
        if report.when == "collect" and call.excinfo:
            report.explanation = explaining.of_exception(call.excinfo.value)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._report(planned(self._id(report.nodeid)), **_outcome(report))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        self._attend(planned(SESSION))
        yield
        uses: collections.Counter[str] = collections.Counter()
        for item in items:
            id = self._id(item.nodeid)
            uses[id] += 1
            name = getattr(getattr(item, "callspec", None), "params", {}).get(DEVICE_PARAMETER)
            device = name if name and (name == "cpu" or ":" in name) else None
            self._checks[item] = planned(
                id if uses[id] == 1 else f"{id}#{uses[id]}", name and "torch", device
            )
        items[:] = [item for item in items if self._checks[item]["id"] not in self._settled]
        self._unrun = {self._checks[item]["id"] for item in items}
        self._worker.plan(self._checks.values())

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        check = self._checks.get(item) or planned(self._id(item.nodeid))
        self._outcomes = []
        head_output(check["id"])
        self._worker.begin(check)
        started = time.perf_counter()
        if escaped := (yield).excinfo:
            self._outcomes.append({"status": "failed", **explaining.of_exception(escaped[1])})
        # The first failure; or else the last word, which is the test's own and not a subtest's.
        failures = [each for each in self._outcomes if each["status"] == "failed"]
        unrun = {"status": "skipped", "message": "pytest was told not to call it"}
        outcome = (failures or self._outcomes[::-1] or [unrun])[0]
        if len(failures) > 1:
            outcome = {**outcome, "detail": "\n".join(each.get("detail", "") for each in failures)}
        self._report(check, seconds=time.perf_counter() - started, **outcome)
        self._attend(planned(SESSION))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        outcome = yield
        if call.excinfo:
            self._worker.share_secrets()  # before `monkeypatch` takes them back
        if call.excinfo and not outcome.excinfo and (report := outcome.get_result()).failed:
            report.explanation = explaining.of_exception(call.excinfo.value)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or (report.skipped and report.when != "teardown") or report.when == "call":
            self._outcomes.append(_outcome(report))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._stopped = str(session.shouldfail or session.shouldstop or self._stopped)


def _outcome(report: Any) -> dict[str, str]:
    if report.failed:
        explanation = dict(getattr(report, "explanation", None) or explaining.of_report(report))
        if report.when in ("setup", "teardown"):
            explanation["detail"] = f"In the test's {report.when}:\n{explanation.get('detail', '')}"
        return {"status": "failed", **explanation}
    if not report.passed:
        return {"status": "skipped", "message": explaining.why_skipped(report)}
    surprise = f"passed, though expected to fail: {report.wasxfail}" if hasattr(report, "wasxfail") else ""
    return {"status": "passed", "message": surprise.rstrip(": ")}

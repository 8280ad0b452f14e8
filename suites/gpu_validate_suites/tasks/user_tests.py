"""Run the user's own tests, with the target's pytest or else with the one that was sent."""

from __future__ import annotations

import importlib
import io
import os
import sys
import zipfile
from importlib.machinery import PathFinder

from gpu_validate_suites.agent.scratch import PROJECT, SESSION, SPARE_PYTEST
from gpu_validate_suites.agent.worker import Worker, exception_fields
from gpu_validate_suites.importing import has_code
from gpu_validate_suites.messages import PytestRequest, planned, result_of
from gpu_validate_suites.outcomes import Skip
from gpu_validate_suites.probes.system import temporary_folder

_PRIVATE_TO_PYTEST = ("pluggy", "iniconfig", "py")


def run(worker: Worker) -> None:
    tests, session = worker.request["pytest"], planned(SESSION)
    assert tests
    worker.attend(session)
    try:
        if not tests["scratch"]:
            raise Skip("the tests need a temporary folder, and none is writable, not even /dev/shm")
        if tests["root"] and not os.path.isdir(tests["root"]):
            raise Skip(f"the target does not see {tests['root']}; put the tests on a shared file system")
        _run_pytest(worker, tests, tests["scratch"])
    except Skip as reason:
        worker.report(result_of(session, status="failed", kind="nothing", message=str(reason)))
    except (Exception, SystemExit) as error:
        worker.report(result_of(session, status="failed", **exception_fields(error)))


def _run_pytest(worker: Worker, tests: PytestRequest, scratch: str) -> None:
    bundle = zipfile.ZipFile(io.BytesIO(worker.origin.bundle))
    root = os.path.realpath(tests["root"] or _unpack_project(bundle, scratch))
    if not temporary_folder():
        os.environ["TMPDIR"] = scratch
    worker.enter_target()
    # As under plain pytest, what is installed wins over the project's source. An image's working
    # directory is where its own code often lies; the runner's has nothing to do with the tests.
    workdir = [os.getcwd()] if "" in sys.path and not tests["root"] else []
    sys.path[:] = [*(os.path.abspath(entry) for entry in sys.path if entry), root, *workdir]
    os.chdir(root)
    if not has_code("pytest", namespaces=False) and SPARE_PYTEST in bundle.namelist():
        _import_spare_pytest(bundle, os.path.join(scratch, "pytest"))

    import pytest

    from gpu_validate_suites import plugin
    from gpu_validate_suites.plugin.reporter import Reporter

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a crash flushes nothing
    reporter = Reporter(worker, root)
    reporter.conclude(int(pytest.main(_arguments(worker, tests, root, scratch), [plugin, reporter])))


def _arguments(worker: Worker, tests: PytestRequest, root: str, scratch: str) -> list[str]:
    accelerator = worker.request["accelerator"] if worker.request["hardware"] else "cpu"
    return [
        *(os.path.join(os.curdir, path) for path in tests["paths"]),
        *("-p", "no:gpu_validate"),  # an installed copy of the plug-in, which may be of another version
        *("-p", "no:faulthandler"),  # it would take the stack of a crash away from the agent
        *("-o", f"cache_dir={os.path.join(scratch, 'cache')}"),
        f"--basetemp={os.path.join(scratch, 'tmp')}",
        f"--confcutdir={root}",
        "--continue-on-collection-errors",
        f"--use-accelerator={accelerator}",
        *([] if accelerator == "cpu" else ["--require-accelerator"]),
        *tests["args"],
        "--rootdir=.",
        "--capture=no",  # what pytest has captured dies with the process
        "--color=no",
    ]


def _unpack_project(bundle: zipfile.ZipFile, scratch: str) -> str:
    root, fence = os.path.join(scratch, PROJECT), os.path.join(scratch, "pytest.ini")
    if not os.path.exists(fence):  # or else an earlier worker has been here
        os.mkdir(root)
        for member in bundle.infolist():
            if member.filename.startswith(f"{PROJECT}/"):
                os.chmod(bundle.extract(member, scratch), member.external_attr >> 16 & 0o777 | 0o600)
        # pytest looks upwards for a configuration, and must not find one of the target's.
        with open(fence, "w") as file:
            file.write("[pytest]\n")
    return root


def _import_spare_pytest(bundle: zipfile.ZipFile, folder: str) -> None:
    """Load ours whole, then step back, so that a test which imports pluggy still gets the target's."""
    if not os.path.isdir(folder):
        zipfile.ZipFile(io.BytesIO(bundle.read(SPARE_PYTEST))).extractall(folder)
    first, last = os.path.join(folder, "first"), os.path.join(folder, "last")
    theirs = [name for name in _PRIVATE_TO_PYTEST if (spec := PathFinder.find_spec(name)) and spec.origin]
    _forget(theirs)
    sys.path[:] = [first, *sys.path, last]
    for name in importlib.import_module("_pytest.config").default_plugins:
        importlib.import_module(f"_pytest.{name}")
    importlib.import_module("pytest")
    sys.path.remove(first)
    sys.path.append(first)
    _forget(theirs)
    # Libraries bring plug-ins along, which have never met this pytest. `-p NAME` still loads one.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


def _forget(packages: list[str]) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]

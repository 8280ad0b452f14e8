"""The temporary folder of the user's own tests. The agent owns it, since a worker may die at any moment."""

from __future__ import annotations

import contextlib
import os
import re

from gpu_validate_suites.messages import Result

PROJECT = "project"  # the tests that were sent, in the bundle and in the folder
SPARE_PYTEST = "spare-pytest.zip"  # in the bundle
SESSION = "pytest.session"  # the check for what goes wrong outside any test or file
NEXT_TEST = "\n[gpu-validate: next test]\n"  # printed by the worker, to keep each test's output apart

_HARNESS_FRAME = re.compile(r'(?m)^  File "([^"]*/(_pytest|pluggy|gpu_validate_suites)/|<string>").*\n?')


def create() -> str | None:
    import tempfile

    for parent in (None, "/dev/shm"):
        with contextlib.suppress(OSError):
            return os.path.realpath(tempfile.mkdtemp(prefix="gpu-validate-", dir=parent))
    return None


def remove(folder: str) -> None:
    import shutil

    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)  # a test may have locked a folder of its own
    shutil.rmtree(folder, ignore_errors=True)


def tidy(result: Result, folder: str) -> None:
    """Leave only the test's own output and frames, and no path that differs from run to run."""
    result["output"] = result.get("output", "").rpartition(NEXT_TEST.strip())[2].strip()
    if result["status"] == "error":
        result["detail"] = _HARNESS_FRAME.sub("", result["detail"])
    project = os.path.join(folder, PROJECT)
    for key in ("message", "detail", "output"):
        text = result.get(key, "")
        result[key] = text.replace(project + os.sep, "").replace(project, ".").replace(folder, "<tmp>")

"""Where the project of a target's tests begins."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from gpu_validate.matrix.model import Pytest

# What makes each file pytest's configuration.
CONFIGURATIONS = {
    **dict.fromkeys(("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"), ""),
    "pyproject.toml": r"^\s*\[tool\.pytest",
    "tox.ini": r"^\[pytest\]",
    "setup.cfg": r"^\[tool:pytest\]",
}


def root(tests: Pytest) -> Path:
    """The folder that holds the matrix, its tests and data, or the nearest above that configures pytest."""
    return _root_of([tests.folder, *tests.paths, *(tests.data or ())])


def bounds(tests: Pytest) -> Path:
    """The folder that no link may leave. Listing something far away moves the root, but not this."""
    common = _root_of([tests.folder, *tests.paths])
    return common if is_top(common) or _is_configured(common) else tests.folder


def is_top(folder: Path) -> bool:
    """Whether a repository or a Python project begins here."""
    return any(os.path.exists(folder / name) for name in (".git", "pyproject.toml", "setup.py"))


def configures_pytest(file: Path) -> bool:
    try:
        return file.name in CONFIGURATIONS and bool(
            re.search(CONFIGURATIONS[file.name], file.read_text("utf-8", "replace"), re.MULTILINE)
        )
    except OSError:
        return False


def _root_of(paths: Iterable[Path]) -> Path:
    start = Path(os.path.commonpath(list(paths)))
    for folder in (start, *start.parents):
        if _is_configured(folder):
            return folder
        if os.path.exists(folder / ".git"):
            break
    return start


def _is_configured(folder: Path) -> bool:
    return any(configures_pytest(folder / name) for name in CONFIGURATIONS)

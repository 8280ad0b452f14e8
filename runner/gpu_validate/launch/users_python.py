"""The Python of a local target that names none: the user's, rather than the one that we are installed in."""

import os
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from gpu_validate.matrix.keys.values import interpreter_in
from gpu_validate_suites.contract.frameworks import FRAMEWORKS

_TOOL_FOLDER = re.compile(r"/(archive|environments|builds)-v\d+/|/uv/tools/|/pipx/")


def find() -> str:
    """The Python to validate: an active environment, ./.venv, ours if it has a framework, or PATH's."""
    environ = os.environ
    # conda activates `base` in every shell, so that says little. It is on PATH all the same.
    conda = environ.get("CONDA_PREFIX") if environ.get("CONDA_DEFAULT_ENV") != "base" else None
    if active := environ.get("VIRTUAL_ENV"):
        # One that has been deleted is still what the user meant, and is reported as missing.
        return str(interpreter_in(Path(active)) or Path(active, "bin/python"))
    if conda and (python := interpreter_in(Path(conda))):
        return str(python)
    # In our own images the working folder is the host's, and so is a .venv in it.
    if "GPU_VALIDATE_FLAVOR" not in environ and (python := interpreter_in(Path.cwd() / ".venv")):
        return str(python)
    if _we_have_a_framework():
        return sys.executable
    found = (shutil.which(name, path=search_path()) for name in ("python3", "python"))
    return next(filter(None, found), sys.executable)


def search_path() -> str:
    """PATH, less the environment that uvx or `pipx run` has made for us and put first on it."""
    entries = os.get_exec_path()
    is_active = sys.prefix in (os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"))
    if _is_a_tools_environment() and not is_active:
        ours = os.path.realpath(os.path.dirname(sys.executable))
        entries = [entry for entry in entries if os.path.realpath(entry) != ours]
    return os.pathsep.join(entries)


def _is_a_tools_environment() -> bool:
    """Whether an installer made our environment for us. One that a person put on PATH is theirs."""
    return bool(_TOOL_FOLDER.search(Path(sys.prefix).as_posix())) and not _we_have_a_framework()


def _we_have_a_framework() -> bool:
    return any((spec := find_spec(name)) and spec.origin for name in FRAMEWORKS)

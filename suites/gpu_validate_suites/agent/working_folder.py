"""The runner's working folder is no part of the target: a checkout there is not an installed package.

A file there that hides an installed module still does, since it would break the user's own job too.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Sequence

from gpu_validate_suites.contract.messages import Request
from gpu_validate_suites.probes.files import entries
from gpu_validate_suites.probes.libraries.loaded import STANDARD_LIBRARY, location_of


def is_the_runners(request: Request) -> bool:
    """Whether the working folder is the runner's, as it is for a local target but not in an image."""
    try:
        return (os.getcwd(), os.stat(os.curdir).st_ino) == tuple(request["runner_folder"] or ())
    except OSError:
        return False


def find(name: str) -> str | None:
    """The module or package of this name in the folder."""
    spec = PathFinder.find_spec(name, [""])
    return location_of(spec) if spec and spec.origin else None


def is_script(name: str, installed_path: Sequence[str]) -> bool:
    """Whether this is a lone file in a folder that builds no package, and so runs where it lies."""
    builds = any(
        each in ("pyproject.toml", "setup.py") or each.endswith(".egg-info") for each in entries(".")
    )
    return os.path.isfile(f"{name}.py") and not builds and not PathFinder.find_spec(name, installed_path)


def is_checkout(name: str, installed_path: Sequence[str]) -> bool:
    near, far = PathFinder.find_spec(name, [""]), PathFinder.find_spec(name, installed_path)
    return bool(near and near.origin and far and not _is_accident(near, far))


def _is_accident(near: ModuleSpec, far: ModuleSpec) -> bool:
    """Whether a module hides another only by its name. A checkout has the shape of what it installs."""
    is_standard = os.path.join(STANDARD_LIBRARY, far.name) in os.path.splitext(location_of(far))
    hides_a_package = far.submodule_search_locations and not near.submodule_search_locations
    return bool(is_standard or hides_a_package or not far.origin)


class Shadows:
    """Lets the folder, which is off `sys.path`, hide what is installed, and provide nothing else."""

    def __init__(self, *, checkouts_too: bool) -> None:
        self._checkouts_too = checkouts_too
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        near = PathFinder.find_spec(name, [""]) if path is None else None
        far = PathFinder.find_spec(name) if near and near.origin else None
        return near if near and far and (self._checkouts_too or _is_accident(near, far)) else None

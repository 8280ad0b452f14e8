"""A plug-in that makes the tests import the product as it is installed, and not a checkout beside them.

pytest puts the folders of the tests first on `sys.path`, and with them whatever source lies there.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, Sequence

import pytest

from gpu_validate_suites.plugin.project import Project
from gpu_validate_suites.probes.libraries.loaded import location_of
from gpu_validate_suites.probes.python import packages
from gpu_validate_suites.probes.python.importing import holds_code

_IGNORE_MISMATCH = "PY_IGNORE_IMPORTMISMATCH"


class InstalledFirst:
    def __init__(self, root: str, installed: Sequence[str]) -> None:
        self.preferred: dict[str, str] = {}  # the installed file of each module that the project has too
        self._project = Project(root)
        self._installed = list(installed)
        self._checkouts: dict[str, list[str]] = {}  # the project's folders of each package
        self._is_the_projects: dict[str, bool] = {}  # by entry of sys.path
        self._users_setting = os.environ.get(_IGNORE_MISMATCH)

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        sys.meta_path.insert(0, self)  # only now, to be ahead of the finder that rewrites assertions

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if type(collector).__name__ == "DoctestModule":  # found in the checkout, and run as installed
            os.environ[_IGNORE_MISMATCH] = "1"
        elif self._users_setting is None:
            os.environ.pop(_IGNORE_MISMATCH, None)
        if type(collector) is pytest.Module:
            self._project.collected.add(Path(getattr(collector, "path", None) or collector.fspath))

    def pytest_collection_finish(self) -> None:
        self._put_the_project_last()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._put_the_project_last()  # again, since setting up a package of tests puts it first

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        package = name.rpartition(".")[0]
        folders = self._checkouts.get(package, []) if package else self._project_path()
        near = PathFinder.find_spec(name, folders) if folders else None
        if not near:
            return None
        if self._project.belongs_to_tests(_location(near)):
            # Tests inside a package are the project's, though the package around them is the installed one.
            others = (finder.find_spec(name, folders) for finder in sys.meta_path if finder is not self)
            return next(filter(None, others), None) if package else None
        self._checkouts[name] = list(near.submodule_search_locations or ())
        if name in packages.NOT_THE_PACKAGE and near.origin:
            return near  # such as `examples`, which some wheels install by mistake
        far = None if package else self._installed_copy(near)
        if far and far.origin:
            self.preferred[name] = far.origin
        return far

    def escaped(self) -> str | None:
        """A module of the checkout that was imported all the same, as `--import-mode=importlib` may do."""
        for name, location in self._from_the_project().items():
            if "." in name or name in packages.NOT_THE_PACKAGE or self._project.belongs_to_tests(location):
                continue
            far = PathFinder.find_spec(name, self._installed)
            if far and far.origin and _location(far).resolve() != location.resolve():
                return f"the tests imported {name} from the project, and not from {far.origin}"
        return None

    def uninstalled(self) -> str | None:
        """The product, if it is not installed at all and the tests took it from the checkout."""
        found = [name for name, at in self._from_the_project().items() if self._project.is_product(name, at)]
        return found[0] if found and not self._is_editable() else None

    def _is_editable(self) -> bool:
        texts = (each.read_text("direct_url.json") for each in packages.installed(self._installed).values())
        origins = map(json.loads, filter(None, texts))
        root = self._project.root.as_uri()
        return any(
            each["url"].startswith(root) and each.get("dir_info", {}).get("editable") for each in origins
        )

    def _from_the_project(self) -> dict[str, Path]:
        """The location of each imported module that is the project's, and on no installed path within it."""
        inside = [Path(entry) for entry in self._installed if self._project.holds(Path(entry))]
        found = {}
        for name, module in list(sys.modules.items()):
            file = Path(str(getattr(module, "__dict__", {}).get("__file__")))
            if self._project.holds(file) and not any(folder in file.parents for folder in inside):
                found[name] = file.parent if file.name == "__init__.py" else file
        return found

    def _put_the_project_last(self) -> None:
        """Move the project to the end of `sys.path`, which spawned processes and metadata go by."""
        late = [
            each for each in self._project_path() if not self._project.is_among_tests(Path(each).absolute())
        ]
        sys.path.sort(key=lambda entry: entry in late)

    def _installed_copy(self, near: ModuleSpec) -> ModuleSpec | None:
        far = PathFinder.find_spec(near.name, self._installed)
        if far and not far.origin:
            folders = list(far.submodule_search_locations or ())
            if near.origin or not holds_code(folders):
                return None
            far.submodule_search_locations = [*folders, *(near.submodule_search_locations or ())]
        return far

    def _project_path(self) -> list[str]:
        """What has been added to `sys.path` in the project, or above it if that is itself a package."""
        added = [entry for entry in sys.path if isinstance(entry, str) and entry not in self._installed]
        for entry in (each for each in added if each not in self._is_the_projects):
            folder = Path(os.path.abspath(entry))
            self._is_the_projects[entry] = self._project.holds(folder) or folder in self._project.root.parents
        return [entry for entry in added if self._is_the_projects[entry]]


def _location(spec: ModuleSpec) -> Path:
    return Path(location_of(spec)).absolute()

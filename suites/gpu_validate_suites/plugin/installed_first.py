"""A plug-in that makes the tests import the product as it is installed, and not a checkout beside them.

pytest puts the folders of the tests first on `sys.path`, and with them whatever source lies there.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, Sequence

import pytest

from gpu_validate_suites.agent.scratch import TEST_FILE, TEST_FOLDER
from gpu_validate_suites.importing import holds_code
from gpu_validate_suites.probes import packages
from gpu_validate_suites.probes.files import read
from gpu_validate_suites.requirements import canonical


class InstalledFirst:
    def __init__(self, root: str, installed: Sequence[str]) -> None:
        self._root = Path(root)
        self._installed = list(installed)
        self._checkouts: dict[
            str, list[str]
        ] = {}  # the project's folder of each package that was passed over
        self.preferred: dict[str, str] = {}  # the installed file of each module that the project has too
        self._collected: set[Path] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        sys.meta_path.insert(0, self)  # only now, to be ahead of the finder that rewrites assertions

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # Doctests are collected from the checkout's files, and run in the installed modules.
        os.environ["PY_IGNORE_IMPORTMISMATCH"] = str(int(type(collector).__name__ == "DoctestModule"))
        if type(collector) is pytest.Module:
            self._collected.add(Path(getattr(collector, "path", None) or collector.fspath))

    def pytest_collection_finish(self) -> None:
        self._put_the_project_last()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._put_the_project_last()  # again, since setting up a package of tests puts it first

    def _put_the_project_last(self) -> None:
        """A process that a test spawns gets `sys.path` and no finder, and metadata is looked up there too."""
        late = [entry for entry in self._project_path() if not self._is_among_tests(Path(entry).absolute())]
        sys.path.sort(key=lambda entry: entry in late)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        package = name.rpartition(".")[0]
        folders = self._checkouts.get(package, []) if package else self._project_path()
        near = PathFinder.find_spec(name, folders) if folders else None
        if not near:
            return None
        if self._belongs_to_tests(near):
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
        for name, module in list(sys.modules.items()):
            near = (
                None
                if "." in name or name in packages.NOT_THE_PACKAGE
                else PathFinder.find_spec(name, [str(self._root), *self._project_path()])
            )
            far = (
                self._installed_copy(near)
                if near and near.origin and not self._belongs_to_tests(near)
                else None
            )
            if near and far and getattr(module, "__file__", None) == near.origin != far.origin:
                return f"the tests imported {name} from the project, and not from {far.origin}"
        return None

    def uninstalled(self) -> str | None:
        """The product, if it is not installed at all and the tests took it from the checkout."""
        installed = packages.installed(self._installed).values()
        origins = (each.read_text("direct_url.json") or "" for each in installed)
        if any(
            self._root.as_uri() in origin and re.search(r'"editable": *true', origin) for origin in origins
        ):
            return None
        built = re.findall(r"""(?m)^name\s*=\s*["']([\w.-]+)""", read(str(self._root / "pyproject.toml")))[:1]
        for name, module in list(sys.modules.items()):
            file = Path(str(getattr(module, "__dict__", {}).get("__file__")))
            if self._root not in file.parents or any(
                Path(entry) in file.parents for entry in self._installed
            ):
                continue
            location = file.parent if file.name == "__init__.py" else file
            holds_tests = "." not in name and any(map(_is_folder_of_tests, location.glob("*/")))
            is_product = canonical(name) in map(canonical, built) or holds_tests or _has_its_test(location)
            if is_product and not self._is_among_tests(location):
                return name
        return None

    def _installed_copy(self, near: ModuleSpec) -> ModuleSpec | None:
        far = PathFinder.find_spec(near.name, self._installed)
        if far and not far.origin:
            folders = list(far.submodule_search_locations or ())
            if near.origin or not holds_code(folders):
                return None
            far.submodule_search_locations = [*folders, *(near.submodule_search_locations or ())]
        return far

    def _project_path(self) -> list[str]:
        added = (entry for entry in sys.path if isinstance(entry, str) and entry not in self._installed)
        return [entry for entry in added if _are_nested(os.path.abspath(entry), self._root)]

    def _belongs_to_tests(self, spec: ModuleSpec) -> bool:
        """A test, or a helper in a folder of tests. `model.py` beside `test_model.py` is what is tested."""
        location = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or "")).absolute()
        if (
            location in self._collected
            or location.name == "conftest.py"
            or TEST_FILE.fullmatch(location.name)
        ):
            return True
        return self._is_among_tests(location) and not _has_its_test(location)

    def _is_among_tests(self, location: Path) -> bool:
        folders = (each for each in (location, *location.parents) if self._root in each.parents)
        return any(map(_is_folder_of_tests, folders))


def _has_its_test(location: Path) -> bool:
    return any(
        location.with_name(form.format(location.stem)).exists() for form in ("test_{}.py", "{}_test.py")
    )


@functools.lru_cache(maxsize=None)
def _are_nested(entry: str, root: Path) -> bool:
    return root in (Path(entry), *Path(entry).parents) or Path(entry) in root.parents


@functools.lru_cache(maxsize=None)
def _is_folder_of_tests(folder: Path) -> bool:
    """By its name, and by what it holds: `mypkg/testing` may be part of the product."""
    names = (name for _, _, names in os.walk(folder) for name in names)
    return bool(TEST_FOLDER.fullmatch(folder.name)) and any(map(TEST_FILE.fullmatch, names))

"""Tell the tests in a project from the product that they are about."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from gpu_validate_suites.agent.scratch import TEST_FILE, TEST_FOLDER
from gpu_validate_suites.contract.requirements import canonical
from gpu_validate_suites.probes.files import read


class Project:
    """The user's project. A `location` in it is a module's file, or a package's folder."""

    def __init__(self, root: str) -> None:
        self.root = Path(root)
        self.collected: set[Path] = set()  # test files, whatever they are called

    def holds(self, path: Path) -> bool:
        return self.root in (path, *path.parents)

    def belongs_to_tests(self, location: Path) -> bool:
        """A test, or a helper in a folder of tests. `model.py` beside `test_model.py` is what is tested."""
        is_test = location in self.collected or TEST_FILE.fullmatch(location.name)
        is_helper = self.is_among_tests(location) and not _has_its_test(location)
        return bool(is_test or is_helper or location.name == "conftest.py")

    def is_among_tests(self, location: Path) -> bool:
        folders = (each for each in (location, *location.parents) if self.root in each.parents)
        return any(map(_is_folder_of_tests, folders))

    def is_product(self, name: str, location: Path) -> bool:
        holds_tests = "." not in name and any(map(_is_folder_of_tests, location.glob("*/")))
        is_tested = canonical(name) == self._builds or holds_tests or _has_its_test(location)
        return is_tested and not self.is_among_tests(location)

    @functools.cached_property
    def _builds(self) -> str | None:
        named = re.search(r"""(?m)^name\s*=\s*["']([\w.-]+)""", read(str(self.root / "pyproject.toml")))
        return canonical(named[1]) if named else None


def _has_its_test(location: Path) -> bool:
    names = (f"test_{location.stem}.py", f"{location.stem}_test.py")
    return any(location.with_name(name).exists() for name in names)


@functools.lru_cache(maxsize=None)
def _is_folder_of_tests(folder: Path) -> bool:
    """Whether a folder is one of tests, by name and content: `mypkg/testing` may be product code."""
    names = (name for _, _, names in os.walk(folder) for name in names)
    return bool(TEST_FOLDER.fullmatch(folder.name)) and any(map(TEST_FILE.fullmatch, names))

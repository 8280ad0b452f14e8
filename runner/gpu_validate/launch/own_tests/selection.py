"""Choose the files to send. Nothing else decides what of the user's reaches a target."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gpu_validate.launch.own_tests import keys, project
from gpu_validate.matrix.model import Pytest
from gpu_validate_suites.agent.scratch import TEST_FILE, TEST_FOLDER

MAX_BYTES = 32 << 20  # every process in the target holds the bundle in memory
MAX_ENTRIES = 100_000
MAX_LINKED_FOLDERS = 2_000

_LEFT_OUT = re.compile(r"\..*|__pycache__|node_modules|gpu-validate-results|.*\.(egg-info|py[co])")
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_LIST_LESS = "list only what they need in `pytest.paths` and `pytest.data`"


class Unsendable(Exception):
    """The tests cannot be sent. The message says what to change."""


class Selection:
    """`files` has files and folders, and `withheld` the reason for each that is unsafe, by their names in the
    project. Raises Unsendable."""

    def __init__(self, tests: Pytest) -> None:
        self.root = project.root(tests)
        self.matrix_folder = tests.folder
        self.files: dict[str, Path] = {}
        self.withheld: dict[str, str] = {}
        self._tests = tests
        self._listed = {*tests.paths, *(tests.data or ())}
        self._data = [path.resolve() for path in tests.data or ()]
        self._bounds = [path.resolve() for path in (project.bounds(tests), *self._listed)]
        self._sizes: Counter[str] = Counter()
        self._entries = self._linked_folders = 0
        try:
            for entry in self._starting_points():
                for path in self._walk(entry):
                    self._add(path, entry)
        except OSError as error:
            raise Unsendable(f"cannot send {error.filename}: {error.strerror}") from None

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _add(self, path: Path, entry: Path) -> None:
        name = self._name(path)
        if name in self.files or path == self.root:
            return
        try:
            name.encode()
        except UnicodeError:
            raise Unsendable(f"cannot send {str(path)!a}: its name is not UTF-8") from None
        self.files[name] = path
        if path.is_file():
            with path.open("rb") as opened:
                self._sizes[self._name(entry)] += opened.seek(0, os.SEEK_END)
        if self._sizes.total() > MAX_BYTES:
            raise Unsendable(
                f"the tests and their data are over the {MAX_BYTES >> 20} MiB that can be sent, most of it "
                f"in {self._sizes.most_common(1)[0][0]}; {_LIST_LESS}, and mount the rest with "
                "`docker.volumes`"
            )

    def _starting_points(self) -> Iterator[Path]:
        yield from (*(self._tests.data or ()), *self._tests.paths)
        searched = set()
        for path in self._tests.paths:
            above = [folder for folder in path.parents if folder.is_relative_to(self.root)]
            for folder in above:
                yield from (folder / name for name in ("conftest.py", *project.CONFIGURATIONS))
            if path.is_file():
                yield path.with_name("__init__.py")
            for folder in (each for each in self._folders_of_tests(above) if each not in searched):
                searched.add(folder)
                yield folder / "__init__.py"
                if self._tests.data is None:
                    yield from filter(self._holds_no_test, self._children(folder))

    def _folders_of_tests(self, above: list[Path]) -> list[Path]:
        """The folders named like `tests`, and those within them. Above them lie source and keys."""
        inside = []
        for folder in above:
            if folder == self.root or project.is_top(folder):
                break
            inside.append(folder)
        while inside and not TEST_FOLDER.fullmatch(inside[-1].name):
            inside.pop()
        return inside

    def _holds_no_test(self, entry: Path) -> bool:
        return not any(TEST_FILE.fullmatch(path.name) for path in self._walk(entry, survey=True))

    def _walk(self, entry: Path, *, survey: bool = False) -> Iterator[Path]:
        """Go through a folder, skipping sockets, pipes and broken or circular links."""
        pending: list[tuple[Path, tuple[Path, ...]]] = [(entry, ())]
        while pending:
            path, above = pending.pop()
            if not (path.is_file() or path.is_dir()):
                continue
            real = path.resolve()
            if path not in self._listed and (real in above or path.parent.resolve().is_relative_to(real)):
                continue
            self._count(path, entry)
            if reason := self._stray_link(path, real) or (not survey and self._key(path, real)):
                if not survey:
                    self._withhold(path, reason)
                    continue
                if path.is_dir():
                    continue
            yield path
            if path.is_dir():
                pending += [(child, (*above, real)) for child in reversed(self._children(path))]

    def _count(self, path: Path, entry: Path) -> None:
        self._entries += 1
        self._linked_folders += path.is_symlink() and path.is_dir()
        if self._linked_folders > MAX_LINKED_FOLDERS:
            raise Unsendable(
                f"the links in {self._name(entry)} lead to more than {MAX_LINKED_FOLDERS:,} folders; "
                f"remove them, or {_LIST_LESS}"
            )
        if self._entries > MAX_ENTRIES:
            raise Unsendable(f"there are over {MAX_ENTRIES:,} files in and beside the tests; {_LIST_LESS}")

    def _stray_link(self, path: Path, real: Path) -> str | None:
        if path in self._listed or not path.is_symlink():
            return None
        ways = [real.relative_to(folder).parts for folder in self._bounds if real.is_relative_to(folder)]
        if not ways:
            return "is a link out of the project"
        return (
            "is a link to a hidden file" if all(any(map(_LEFT_OUT.fullmatch, way)) for way in ways) else None
        )

    def _key(self, path: Path, real: Path) -> str | None:
        """What `data` lists may be a key, and a test may spell one out."""
        if path in self._listed or any(map(real.is_relative_to, self._data)):
            return None
        if path.suffix == ".py" and self._steers_pytest(real):
            return None
        is_key = any(map(keys.looks_like_one, {path, real})) and not self._has_tests(path)
        return "looks like it holds a key" if is_key else None

    def _withhold(self, path: Path, reason: str) -> None:
        """Leaving out a test or a configuration would change the result without a word."""
        if self._steers_pytest(path) or self._has_tests(path):
            raise Unsendable(
                f"{self._name(path)} {reason}, and pytest would load it; to send it, list it in `pytest.data`"
            )
        self.withheld[self._name(path)] = reason

    def _steers_pytest(self, file: Path) -> bool:
        return (
            file.name == "conftest.py"
            or bool(TEST_FILE.fullmatch(file.name))
            or project.configures_pytest(file)
        )

    def _has_tests(self, folder: Path) -> bool:
        """Whether pytest would collect something in this folder."""
        if not (folder.is_dir() and any(map(folder.is_relative_to, self._tests.paths))):
            return False
        for _, _, names in os.walk(folder):
            self._entries += len(names) + 1
            if any(map(TEST_FILE.fullmatch, names)):
                return True
            if self._entries > MAX_ENTRIES:
                break
        return False

    def _children(self, folder: Path) -> list[Path]:
        return [
            child
            for child in sorted(folder.iterdir())
            if not _LEFT_OUT.fullmatch(child.name)
            and not any(os.path.exists(child / sign) for sign in _ENVIRONMENT_SIGNS)
        ]

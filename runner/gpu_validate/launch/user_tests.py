"""A target's own tests: where their project begins, and which of its files travel to the target."""

import io
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gpu_validate.errors import UsageError
from gpu_validate.matrix.model import Pytest, Target
from gpu_validate_suites.agent.scratch import PROJECT, SPARE_PYTEST
from gpu_validate_suites.messages import PytestRequest

MAX_BYTES = 32 << 20  # every process in the target holds the bundle in memory

# What makes each file pytest's configuration.
_CONFIGURATIONS = {
    **dict.fromkeys(("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"), ""),
    "pyproject.toml": r"^\s*\[tool\.pytest",
    "tox.ini": r"^\[pytest\]",
    "setup.cfg": r"^\[tool:pytest\]",
}
_LEFT_OUT = re.compile(r"\..*|__pycache__|node_modules|gpu-validate-results|.*\.(egg-info|py[co])")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_TEST_FOLDER = re.compile(r"(.*[_-])?test(s|ing)?([_-].*)?")


def request(target: Target) -> PytestRequest | None:
    if not (tests := target.pytest):
        return None
    root = _root(tests)
    return {
        "root": None if _travels(target) else str(root),
        "paths": [path.relative_to(root).as_posix() for path in tests.paths],
        "args": list(tests.args),
        "scratch": None,
    }


def check(target: Target) -> None:
    """Raises UsageError if the tests cannot be sent."""
    _files_to_send(target)


def added_to(bundle: bytes, target: Target) -> bytes:
    """Slurm's nodes get nothing: they share the files, and srun carries little."""
    if not target.pytest or target.slurm:
        return bundle
    buffer = io.BytesIO(bundle)
    with zipfile.ZipFile(buffer, "a", strict_timestamps=False) as archive:
        archive.write(Path(__file__).with_name("pytest.zip"), SPARE_PYTEST)
        for name, file in _files_to_send(target).items():
            archive.write(file, f"{PROJECT}/{name}")
    return buffer.getvalue()


def _travels(target: Target) -> bool:
    return bool(target.image or target.build or target.launcher)


def _root(tests: Pytest) -> Path:
    """The folder that holds the matrix and its tests, or the nearest above it that configures pytest."""
    start = Path(os.path.commonpath([tests.folder, *tests.paths, *(tests.data or ())]))
    for folder in (start, *start.parents):
        if any(_configures_pytest(folder / name, sign) for name, sign in _CONFIGURATIONS.items()):
            return folder
        if os.path.exists(folder / ".git"):
            break
    return start


def _configures_pytest(file: Path, sign: str) -> bool:
    try:
        return bool(re.search(sign, file.read_text("utf-8", "replace"), re.MULTILINE))
    except OSError:
        return False


def _files_to_send(target: Target) -> dict[str, Path]:
    """Files and folders, by their names in the project."""
    if not target.pytest or not _travels(target):
        return {}
    root = _root(target.pytest)
    files: dict[str, Path] = {}
    sizes: Counter[str] = Counter()
    try:
        for entry in _entries(target.pytest, root):
            for file in _walk(entry):
                name = file.relative_to(root).as_posix()
                if name not in files and file != root:
                    files[name] = file
                    sizes[entry.relative_to(root).as_posix()] += _size(file)
                if sizes.total() > MAX_BYTES:
                    raise UsageError(
                        f"{target.name}: the tests and their data are over the {MAX_BYTES >> 20} MiB that "
                        f"can be sent, most of it in {sizes.most_common(1)[0][0]}; list only what they need "
                        "in `pytest.paths` and `pytest.data`, and mount the rest with `docker.volumes`"
                    )
    except OSError as error:
        raise UsageError(f"{target.name}: cannot send {error.filename}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{target.name}: cannot send {str(file)!a}: its name is not UTF-8") from None
    return files


def _size(file: Path) -> int:
    """Raises whatever would keep the file out of a zip."""
    str(file).encode()
    if file.is_dir():
        return 0
    with file.open("rb") as opened:
        return opened.seek(0, os.SEEK_END)


def _entries(tests: Pytest, root: Path) -> Iterator[Path]:
    yield from (*tests.paths, *(tests.data or ()))
    for path in tests.paths:
        for folder in (folder for folder in path.parents if folder.is_relative_to(root)):
            yield from (folder / name for name in ("conftest.py", *_CONFIGURATIONS))
            # Above the tests lies the project's source, which must not stand in for the image's copy.
            among_tests = any(map(_TEST_FOLDER.fullmatch, folder.relative_to(root).parts))
            if among_tests or (folder == path.parent and path.is_file()):
                yield folder / "__init__.py"
                if tests.data is None:
                    yield from _companions(folder, packages=among_tests)


def _companions(folder: Path, *, packages: bool) -> Iterator[Path]:
    """What lies beside tests and is no test: helpers and data."""
    for entry in _children(folder):
        names = (file.name for file in _walk(entry))
        code = entry.is_dir() and not packages
        if not any(_TEST_FILE.fullmatch(name) or (code and name.endswith(".py")) for name in names):
            yield entry


def _walk(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows links, though not in circles, and passes over sockets, pipes and links to nothing."""
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in above:
        yield path
        for child in _children(path):
            yield from _walk(child, above | {real})


def _children(folder: Path) -> list[Path]:
    return [
        child
        for child in sorted(folder.iterdir())
        if not _LEFT_OUT.fullmatch(child.name)
        and not any(os.path.exists(child / sign) for sign in ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"))
    ]

"""Put a target's own tests into its bundle, and afterwards find the files that they missed."""

import io
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError
from pathlib import Path

from gpu_validate.errors import UsageError
from gpu_validate.launch.own_tests import project, spare
from gpu_validate.launch.own_tests.selection import Selection, Unsendable
from gpu_validate.matrix.model import Target
from gpu_validate_suites.agent.scratch import PROJECT, SPARE_PYTEST
from gpu_validate_suites.contract.ids import node_of
from gpu_validate_suites.contract.messages import PytestRequest, Result

_MISSING = re.compile(
    r"(?i)no such file|not ?found|exist|is_?file|is_?dir|(cannot|could not|unable to) (open|find)"
)
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


def request(target: Target) -> PytestRequest | None:
    if not (tests := target.pytest):
        return None
    root = project.root(tests)
    return {
        "root": str(root) if target.place.shares_files else None,
        "paths": [path.relative_to(root).as_posix() for path in tests.paths],
        "args": list(tests.args),
        "scratch": None,
    }


def select(target: Target) -> Selection | None:
    """The files to send; None if the target sees them already. Raises UsageError."""
    try:
        return Selection(target.pytest) if target.pytest and not target.place.shares_files else None
    except Unsendable as error:
        raise UsageError(f"{target.name}: {error}") from None


def added_to(bundle: bytes, target: Target, selection: Selection | None) -> bytes:
    """The bundle with the tests and a spare pytest. Remote nodes that share our files get neither."""
    if not target.pytest or (target.place.is_remote and target.place.shares_files):
        return bundle
    buffer = io.BytesIO(bundle)
    with zipfile.ZipFile(buffer, "a", strict_timestamps=False) as archive:
        for oldest_python, packed in _spare_pytests().items():
            archive.writestr(f"{SPARE_PYTEST}/{oldest_python}", packed)
        for name, file in selection.files.items() if selection else ():
            archive.write(file, f"{PROJECT}/{name}")
    return buffer.getvalue()


@cache
def _spare_pytests() -> dict[int, bytes]:
    """Zips of pytest, by the oldest Python 3 that runs each: our wheel's, and a newer installed one."""
    found = {8: Path(__file__).parent.with_name("pytest.zip").read_bytes()}
    names = ("pluggy", "iniconfig", "packaging", "pygments")  # Python 3.10 takes the rest from the old one
    with suppress(PackageNotFoundError):
        if spare.oldest_python(()) > 8:
            found[spare.oldest_python(names)] = spare.pack(names)
    return found


def missed(selection: Selection, results: Mapping[str, Result]) -> dict[str, str]:
    """By check, a project file that its message says is missing, and that was not sent."""
    found: dict[str, str] = {}
    for id, result in results.items():
        if result["suite"] == "pytest" and result.get("status") != "passed":
            test_folder = Path(node_of(id).partition("::")[0]).parent
            for name in _candidates(result.get("message", ""), test_folder, selection):
                inside = not os.path.isabs(name) and not name.startswith("..") and name != "."
                if inside and name not in selection.files and os.path.exists(selection.root / name):
                    found.setdefault(id, os.path.relpath(selection.root / name, selection.matrix_folder))
    return found


def _candidates(message: str, test_folder: Path, selection: Selection) -> Iterator[str]:
    if module := _NO_MODULE.search(message):
        for folder in (test_folder, *test_folder.parents):
            stem = folder.joinpath(*module[1].split(".")).as_posix()
            # A package of the project that the image lacks is the image's fault, and no file to send.
            yield from [f"{stem}.py", *([stem] if stem in selection.withheld else [])]
    elif _MISSING.search(message):
        for quoted, bare in re.findall(r"'([^'\n]+)'|([\w./-]*[./][\w-]+)", message):
            # "fixture 'data' not found" is about no folder.
            if re.search(r"[./]", quoted or bare) or re.search(r"FileNotFoundError|Path\(", message):
                yield from (os.path.normpath(folder / (quoted or bare)) for folder in (Path(), test_folder))

"""The folder of reports. It holds the whole of one run's files, or none."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from gpu_validate.errors import Unwritable, UsageError
from gpu_validate.report.model import Report

# report.json is put in place last and removed first: whoever finds it finds the others.
NAMES = ("report.json", "junit.xml", "summary.md", "report.html")
LOCK_PATIENCE = 2.0  # seconds; a holder only renames four files


def preload() -> None:
    """Do the imports and compile the template now, while there is time, rather than when the result is in."""
    _writers()


def _writers() -> dict[str, Callable[[Report], Iterable[bytes]]]:
    from gpu_validate.report import html, junit, markdown, record

    html.template()
    return {
        "report.json": record.dump,
        "junit.xml": lambda report: [junit.render(report).encode()],
        "summary.md": lambda report: [markdown.render(report).encode()],
        "report.html": lambda report: [html.render(report).encode()],
    }


def clear(out: Path) -> None:
    """Make the folder and remove the reports of an earlier run. Raises Unwritable."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(out, error) from error
    with _turn(out):
        if errors := _remove(out):
            raise _unwritable(out, errors[0]) from errors[0]


def write(report: Report, out: Path) -> None:
    """Write every format. If that fails, none is left, old or new, and Unwritable says why."""
    drafts = {name: out / f".{name}.{os.urandom(6).hex()}.tmp" for name in NAMES}
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, writer in _writers().items():
            with drafts[name].open("xb") as draft:
                draft.writelines(writer(report))
        with _turn(out):
            for name in reversed(NAMES):
                drafts[name].replace(out / name)
    except BaseException as error:
        _remove(out)
        for path in drafts.values():
            with suppress(OSError):
                path.unlink()
        if isinstance(error, OSError):
            raise _unwritable(out, error) from error
        raise


def read(path: Path) -> Report:
    """Open a stored report.json. Raises UsageError."""
    from gpu_validate.report import record

    if path.is_dir():
        raise UsageError(f"{path} is a folder: name the report in it, such as {path / NAMES[0]}")
    try:
        return record.load(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except record.Unreadable as error:
        raise UsageError(f"cannot read {path} as a gpu-validate report: {error}") from error


def json_schema() -> dict[str, Any]:
    """The JSON Schema of report.json."""
    from gpu_validate.report import record

    return record.json_schema()


def _remove(out: Path) -> list[OSError]:
    errors = []
    for name in NAMES:
        try:
            (out / name).unlink(missing_ok=True)
        except OSError as error:
            errors.append(error)
            # In a read-only folder, an old report can often still be emptied.
            with suppress(OSError):
                if not (out / name).is_symlink():
                    os.truncate(out / name, 0)
    return errors


def _unwritable(out: Path, error: OSError) -> Unwritable:
    reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror or str(error)
    name = Path(error.filename2 or error.filename or "").name
    about = f" ({name})" if name in NAMES else ""
    return Unwritable(f"cannot write the reports to {out}: {reason}{about}. Choose another folder with --out")


@contextmanager
def _turn(out: Path) -> Iterator[None]:
    """Keep two runs from mixing their files. Where a folder cannot be locked, each file is still whole."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            deadline = time.monotonic() + LOCK_PATIENCE
            with suppress(OSError):
                folder = os.open(out, os.O_RDONLY)
                stack.callback(os.close, folder)
                while time.monotonic() < deadline:
                    with suppress(BlockingIOError):
                        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    time.sleep(0.005)
        yield

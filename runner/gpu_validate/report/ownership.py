"""Tell our reports from other people's files of the same names. Nothing else removes a file from `--out`."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

_TABLE = Path(__file__).with_name("signatures.txt").read_text("ascii").splitlines()
SIGNATURES = dict(row.split(" ", 1) for row in _TABLE if not row.startswith("#"))

_BYTES_READ = 1_100_000  # all of the largest summary.md, whose end shows that nobody has added to it
_WITHDRAWN = b"gpu-validate has withdrawn this report, and could not remove the file.\n"


def is_ours(file: Path, kind: str | None = None) -> bool:
    """Whether we wrote this file. `kind` is the name that it was written under, if it has another now."""
    try:
        if not stat.S_ISREG(file.lstat().st_mode):
            return False
        with file.open("rb") as opened:
            content = opened.read(_BYTES_READ)
    except OSError:
        return False
    return content == _WITHDRAWN or bool(re.match(SIGNATURES[kind or file.name].encode(), content, re.DOTALL))


def is_foreign(file: Path, kind: str | None = None) -> bool:
    # In this order, since another run may remove its file at any moment.
    return os.path.lexists(file) and not is_ours(file, kind) and os.path.lexists(file)


def remove(file: Path, kind: str | None = None) -> None:
    """Remove the file if it is ours. Raises OSError."""
    if not is_ours(file, kind):
        return
    try:
        file.unlink(missing_ok=True)
    except OSError:
        # In a read-only folder the file may still be writable. A hard link to it is someone's copy.
        with suppress(OSError):
            if file.stat().st_nlink == 1:
                file.write_bytes(_WITHDRAWN)
        raise

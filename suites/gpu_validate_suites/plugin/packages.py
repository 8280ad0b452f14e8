"""What became of importing a package, asked once in a process."""

from __future__ import annotations

import functools
import sys
from typing import NamedTuple

from gpu_validate_suites.probes.python.importing import Package


class Import(NamedTuple):
    present: bool
    version: str | None = None
    error: BaseException | None = None  # kept, since a second attempt would meet a half-made module


@functools.lru_cache(maxsize=None)
def attempt(name: str) -> Import:
    package = Package(name, sys.path)
    if not package.present:
        return Import(present=False)
    try:
        return Import(present=True, version=package.load())
    except (Exception, SystemExit) as error:
        return Import(present=True, error=error)


def working(name: str) -> Import:
    """Import a package if it is there. If it is broken, this raises what the import raised."""
    found = attempt(name)
    if found.error:
        raise found.error
    return found

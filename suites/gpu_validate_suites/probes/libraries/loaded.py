"""What a process has really loaded, as opposed to what is installed."""

from __future__ import annotations

import os
import re
import struct
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Sequence

from gpu_validate_suites.probes.files import read

STANDARD_LIBRARY = os.path.dirname(os.__file__)
SHARED_OBJECT = re.compile(r"\.so(\.\d[\w.]*)?$")


def mapped_libraries(pid: int | str = "self") -> list[str]:
    """Shared objects in the order of their addresses, which is mostly the last loaded first."""
    paths = (line.split(None, 5)[-1] for line in read(f"/proc/{pid}/maps").splitlines())
    return [path for path in dict.fromkeys(paths) if SHARED_OBJECT.search(path)]


def snapshot() -> dict[str, list[str]]:
    """The state in which a check failed."""
    libraries = [
        path for path in mapped_libraries() if not path.startswith(STANDARD_LIBRARY + "/lib-dynload")
    ]
    return {"libraries": libraries, "modules": sorted(name for name in list(sys.modules) if "." not in name)}


def shadows_standard_module(name: str, path: Sequence[str]) -> bool:
    ahead = list(path[: path.index(STANDARD_LIBRARY)]) if STANDARD_LIBRARY in path else []
    spec = PathFinder.find_spec(name, ahead)
    return bool(spec and spec.origin)


def flushes_subnormals() -> bool:
    """Whether this thread's floating-point unit was switched to flush subnormal numbers to zero."""
    smallest_normal = sys.float_info.min
    return struct.pack("d", smallest_normal / 2) != struct.pack("Q", 1 << 51)


def location_of(spec: ModuleSpec) -> str:
    """The folder of a package, or the file of a module."""
    return next(iter(spec.submodule_search_locations or ()), spec.origin or "")

"""Ask the dynamic loader what it would do, in a process that runs none of the libraries' code."""

from __future__ import annotations

import mmap
import os
import re
import struct
import subprocess
import sys
from typing import Sequence


def dependencies(library: str, also_search: Sequence[str] = ()) -> dict[str, str | None]:
    """Every library that `library` needs, with the file that it would get, or None. Empty without glibc."""
    if sys.platform != "linux":
        return {}
    env = dict(os.environ, LD_TRACE_LOADED_OBJECTS="1")
    env["LD_PRELOAD"] = ":".join(filter(None, [env.get("LD_PRELOAD"), library]))
    env["LD_LIBRARY_PATH"] = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), *also_search]))
    command = [os.path.realpath("/proc/self/exe"), "-V"]
    trace = subprocess.run(command, env=env, capture_output=True).stdout.decode(errors="replace")
    found = re.findall(r"^\s*(\S+) => (?:not found|(.+) \(0x\w+\))$", trace, re.MULTILINE)
    return {name: path or None for name, path in found}


def is_truncated(path: str) -> bool:
    """Whether a 64-bit ELF file ends before its own header says that it does. A stripped one does not."""
    with open(path, "rb") as file:
        header = file.read(64)
    if len(header) < 64 or not header.startswith(b"\x7fELF\x02\x01"):
        return len(header) < 64 and b"\x7fELF".startswith(header[:4])
    (table,), (entry_size, entries) = (
        struct.unpack_from("<Q", header, 40),
        struct.unpack_from("<HH", header, 58),
    )
    return bool(os.path.getsize(path) < table + entry_size * entries)


def mentions(path: str, symbol: str) -> bool:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(symbol.encode() + b"\0") >= 0
    except (OSError, ValueError):
        return False


_LOAD_ONE_BY_ONE = """
import ctypes, sys
for path in sys.argv[1:]:
    try:
        ctypes.CDLL(path)
    except OSError:
        continue
    if not sys.float_info.min / 2:
        sys.exit(print(path))
"""


def first_to_flush_subnormals(libraries: Sequence[str]) -> str | None:
    """Load the libraries in a clean interpreter, and name the one after which subnormal results are zero."""
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    command = [sys.executable, "-I", "-S", "-u", "-c", _LOAD_ONE_BY_ONE, *libraries]
    printed = (
        subprocess.run(command, env=env, capture_output=True).stdout.decode(errors="replace").splitlines()
    )
    return printed[-1] if printed and printed[-1] in libraries else None

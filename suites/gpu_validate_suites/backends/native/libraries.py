"""Find the vendors' libraries, and tell which file the loader really mapped."""

from __future__ import annotations

import ctypes
import glob
import os
import sys
from typing import Any, Iterable, Iterator

from gpu_validate_suites.contract.outcomes import Failed
from gpu_validate_suites.probes.libraries import loader

HIP_SONAMES = range(10, 4, -1)


class LoadError(Failed):
    """A library of the vendor's is absent or cannot be loaded."""

    kind = "library"


def cuda_candidates() -> Iterator[str]:
    """The names of the CUDA driver. The loader finds it, as it will for every framework."""
    yield "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"


def hip_candidates() -> Iterator[str]:
    """The HIP runtimes to try. A framework's comes first: the system's may be too old for the GPU."""
    yield from _mapped("libamdhip64.so")  # two HIP runtimes in one process do not share memory
    roots = [os.environ.get("ROCM_PATH"), sys.prefix, "/opt/rocm"]
    folders = [
        *loader.entries_of("LD_LIBRARY_PATH"),
        *(
            os.path.join(site, wheel, "lib")
            for wheel in ("_rocm_sdk_core", "torch")
            for site in sys.path
            if site
        ),
        *(os.path.join(root, "lib") for root in roots if root),
        *sorted(glob.glob("/opt/rocm/core-*/lib") + glob.glob("/opt/rocm-*/lib"), key=_numbers, reverse=True),
    ]
    for folder in folders:
        yield from _files(folder, "libamdhip64.so")
    yield from (f"libamdhip64.so.{major}" for major in HIP_SONAMES)
    yield "libamdhip64.so"


def hiprtc_candidates(runtime: str) -> Iterator[str]:
    """The compilers to try. Only one of the runtime's release is sure to write code that it loads."""
    yield from _files(os.path.dirname(runtime), "libhiprtc.so")
    yield runtime  # up to ROCm 6 the runtime holds a copy


def open_first(candidates: Iterable[str], symbol: str) -> tuple[ctypes.CDLL, str]:
    """The first candidate that loads and has `symbol`, and its real path."""
    errors = []
    for candidate in candidates:
        try:
            library = ctypes.CDLL(candidate)
            return library, _file_of(library[symbol]) or candidate
        except (OSError, AttributeError) as error:
            errors.append((str(error).startswith(f"{candidate}: cannot open shared object file"), str(error)))
    broken = [text for absent, text in errors if not absent]
    raise LoadError(broken[0] if broken else errors[-1][1])


def _numbers(path: str) -> list[int]:
    return [int(part) for part in "".join(c if c.isdigit() else " " for c in path).split()]


def _files(folder: str, stem: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), f"{stem}*")))


def _mappings() -> Iterator[tuple[range, str]]:
    if os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", errors="replace") as maps:
            for line in maps:
                span, *fields = line.rstrip("\n").split(None, 5)
                if len(fields) == 5:
                    start, end = (int(bound, 16) for bound in span.split("-"))
                    yield range(start, end), fields[4]


def _mapped(stem: str) -> list[str]:
    return sorted({path for _, path in _mappings() if os.path.basename(path).startswith(stem)})


def _file_of(function: Any) -> str | None:
    address = ctypes.cast(function, ctypes.c_void_p).value
    return next((path for span, path in _mappings() if address in span), None)

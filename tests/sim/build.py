"""Compile the simulated drivers against the vendors' real headers. Results are cached by content."""

import fcntl
import hashlib
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from gpu_validate_suites.backends.native import kernels
from tests.support import tiers

SOURCES = Path(__file__).parent
CUDA_11_HEADERS = tiers.TOOLCHAINS / "cuda11/nvidia/cuda_runtime/include"
CUDA_13 = tiers.TOOLCHAINS / "cuda13/nvidia/cu13"
HIP_HEADERS = Path("/usr/include")
HIP_RUNTIME = tiers.TOOLCHAINS / "hip/lib/libamdhip64.so"

FLAGS = ["-std=gnu++17", "-fPIC", "-Wall", "-Werror", "-fno-gnu-unique", "-D__HIP_PLATFORM_AMD__"]
# A misaligned load traps, as it does on a GPU.
KERNEL_FLAGS = ["-O2", "-mf16c", "-fno-strict-aliasing", "-Wno-unknown-pragmas", "-fcf-protection=none"]
KERNEL_FLAGS += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]

ERROR_CODES = {
    "cuda": (CUDA_13 / "include/cuda.h", r"(CUDA_ERROR_\w+)\s*=\s*(\d+)"),
    "hip": (HIP_HEADERS / "hip/hip_runtime_api.h", r"(hipError\w+)\s*=\s*(\d+)"),
}


def kernel_names(modules=(kernels.COMMON, kernels.TENSOR)):
    return [name for each in modules for name in re.findall(r"\.entry (\w+)\(", kernels.ptx(each).decode())]


def _compile(name, sources, flags, generated=(), objects=()):
    """The path of an object or library, which is built unless the very same one has been."""
    generated = {"entries.inc": "".join(f"ENTRY({each})\n" for each in kernel_names()), **dict(generated)}
    inputs = [SOURCES / source for source in sources]
    contents = [path.read_text() for path in [*inputs, *sorted(SOURCES.glob("*.h"))]]
    key = hashlib.sha256(repr((contents, FLAGS, flags, generated, objects)).encode()).hexdigest()[:16]
    folder = tiers.CACHE / "sim" / key
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / name).exists():
            for file, text in generated.items():
                (folder / file).write_text(text)
            includes = ["-I", folder, "-isystem", CUDA_13 / "include"]
            command = ["g++", *FLAGS, *flags, *includes, *inputs, *objects, "-o", folder / "partial"]
            subprocess.run(command, check=True)
            (folder / "partial").rename(folder / name)
    return folder / name


def _library(name, sources, generated=(), objects=()):
    # No soname, so that a copy loaded into the test process is never taken for the driver by someone else.
    flags = ["-O1", "-shared", "-Wl,-Bsymbolic", "-Wl,--no-undefined"]
    return _compile(name, sources, flags, generated, objects)


@cache
def _engine(api):
    header, pattern = ERROR_CODES[api]
    errors = "".join(f'{{{code}, "{name}"}},\n' for name, code in re.findall(pattern, header.read_text()))
    sources = [f"{api}.cpp", "engine.cpp", "memory.cpp"]
    return _compile(f"{api}.o", sources, ["-O1", "-r"], {"errors.inc": errors})


@cache
def driver(accelerator, kernel_source=None):
    """libcuda.so.1 or libamdhip64.so, running the product's kernels or else the given ones."""
    source = {"kernels.cu": kernel_source or kernels.source().decode()}
    source["tensor.cu"] = kernels.source(kernels.TENSOR).decode()
    threads = _compile("threads.o", ["threads.cpp"], ["-c", *KERNEL_FLAGS], source)
    api, name = ("cuda", "libcuda.so.1") if accelerator == "cuda" else ("hip", "libamdhip64.so")
    return _library(name, [], objects=(_engine(api), threads))


@cache
def nvml():
    return _library("libnvidia-ml.so.1", ["nvml.cpp"])


@cache
def hiprtc():
    return _library("libhiprtc.so", ["hiprtc.cpp"])


def linked_with(libraries, name, source, flags=(), release=""):
    """A library that calls these others. It is built again for each `release` of theirs."""
    links = [option for each in libraries for option in (f"-L{each.parent}", f"-l:{each.name}")]
    return _library(name, [source], {"release": release}, (*flags, *links))


def folder_of(libraries):
    """A folder that holds these libraries and nothing else."""
    key = hashlib.sha256(repr(libraries).encode()).hexdigest()[:16]
    folder = tiers.CACHE / "sim" / f"lib-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for library in libraries:
            if not (folder / library.name).exists():
                Path(shutil.copy(library, folder / "partial")).rename(folder / library.name)
    return folder

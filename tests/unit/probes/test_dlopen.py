"""Opening a library as its caller would, with the real loader and small stand-ins for NVIDIA's libraries."""

import os
import struct
import subprocess
import sys

import pytest

from gpu_validate_suites.probes.libraries import elf, fatbin
from tests.system.wheels.environments import build_library

pytestmark = pytest.mark.tier("wheels")

OPEN_PARTS = """
import ctypes, sys
from gpu_validate_suites.contract.outcomes import Failed
from gpu_validate_suites.probes.libraries import dlopen
ctypes.CDLL(sys.argv[1])
opener = dlopen.Opener()
opener.open_parts()
try:
    opener.finish()
except Failed as failure:
    print(failure)
"""
NAMES = 'const char *parts[] = {"libcudnn_ops.so", "libcudnn_plugin.so"};'


def complaints(front, **env):
    command = [sys.executable, "-c", OPEN_PARTS, front]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def cudnn(tmp_path):
    return build_library(tmp_path / "lib/libcudnn.so.9", NAMES, "-Wl,-rpath,$ORIGIN")


def test_a_part_must_be_where_its_caller_looks(cudnn, tmp_path):
    part = build_library(tmp_path / "elsewhere/libcudnn_ops.so.9")
    assert complaints(cudnn).startswith("libcudnn_ops.so.9: cannot open shared object file")
    assert complaints(cudnn, LD_LIBRARY_PATH=str(part.parent)) == ""
    part.rename(cudnn.with_name(part.name))
    assert complaints(cudnn) == ""


def test_lying_beside_the_caller_is_not_enough(tmp_path):
    nvrtc = build_library(tmp_path / "libnvrtc.so.13", 'const char *name = "libnvrtc-builtins.so.13.0";')
    build_library(tmp_path / "libnvrtc-builtins.so.13.0")
    assert complaints(nvrtc).startswith("libnvrtc-builtins.so.13.0: cannot open")


@pytest.mark.parametrize(("needs", "said"), [("libcuda.so.1", ""), ("libzed.so.1", "libzed.so.1")])
def test_a_part_may_lack_only_the_driver(cudnn, tmp_path, needs, said):
    needed = build_library(tmp_path / "gone" / needs)
    part = build_library(cudnn.with_name("libcudnn_ops.so.9"), "", "-Wl,--no-as-needed", needed)
    assert needs in elf.needed(str(part))
    assert complaints(cudnn).partition(":")[0] == said


@pytest.mark.parametrize("size", [0, 40, 5000, -1])
def test_a_part_that_is_cut_short(cudnn, size):
    part = build_library(cudnn.with_name("libcudnn_ops.so.9"))
    part.write_bytes(part.read_bytes()[:size])
    assert complaints(cudnn) == f"{part}: file too short\n"
    assert (elf.needed(str(part)), elf.soname(str(part))) in [([], None), ([], part.name)]


def with_section(tmp_path, name, content):
    source = f'__attribute__((section("{name}"))) const char code[] = {{{",".join(map(str, content))}}};'
    return str(build_library(tmp_path / "libkernels.so", source))


def container(*entries):
    body = b"".join(
        struct.pack("<H2xIQ8xHHI8xQ16x8x", kind, 64, 8, 3, 8, arch, flags) for kind, arch, flags in entries
    )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def test_cuda_code_is_what_most_source_files_have(tmp_path):
    usual = container((2, 80, 0x11), (2, 90, 0x100011), (1, 90, 0x11))
    library = with_section(tmp_path, ".nv_fatbin", container((2, 52, 0x11)) + usual + bytes(8) + usual)
    assert fatbin.code_of(library) == (["sm_80", "sm_90a", "compute_90"], "8.3")


def test_hip_code(tmp_path):
    bundle = b"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-\0hipv4-amdgcn-amd-amdhsa--gfx10-3-generic\0"
    assert fatbin.code_of(with_section(tmp_path, ".hip_fatbin", bundle)).archs == [
        "gfx10-3-generic",
        "gfx90a",
    ]

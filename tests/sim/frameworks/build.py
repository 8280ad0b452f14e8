"""Compile the frameworks' stand-ins against the vendors' real headers."""

from functools import cache
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

from tests.sim import build


@cache
def cuda_runtime():
    return build.linked_with([build.driver("cuda")], "libsimulated_runtime.so", "frameworks/cudart.cpp")


@cache
def pluggable_device():
    folder = Path(find_spec("tensorflow").origin).parent
    return build.linked_with(
        [folder / "libtensorflow_framework.so.2", folder / "libtensorflow_cc.so.2"],
        "libsimulated_device.so",
        "frameworks/pluggable_device.cpp",
        flags=["-isystem", folder / "include", "-Wl,--allow-shlib-undefined"],
        release=version(packages_distributions()["tensorflow"][0]),
    )

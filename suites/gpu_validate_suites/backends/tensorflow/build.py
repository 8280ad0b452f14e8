"""What this TensorFlow was built for. None of it needs a device."""

from __future__ import annotations

import functools
import os
import re

import tensorflow as tf

from gpu_validate_suites.contract.drivers import Vendor
from gpu_validate_suites.contract.facts.backends import FrameworkFacts
from gpu_validate_suites.probes.files import read
from gpu_validate_suites.probes.libraries import fatbin

FOLDER = os.path.dirname(tf.__file__)

# Recent releases leave the versions out of their build information, and still ship what they were built with.
_HEADERS = (
    "third_party/gpus/cuda/cuda_config.h",
    "third_party/gpus/cudnn/include/cudnn_version.h",
    "external/cuda_cudnn/include/cudnn_version.h",
    "external/cuda_nccl/include/nccl.h",
    "external/local_config_cuda/cuda/cuda/cuda_config.h",
    "external/local_config_rocm/rocm/rocm/rocm_config.h",
    "external/local_config_rocm/rocm/rocm_config/rocm_config.h",
)
_WITH_KERNELS = (
    "libtensorflow_cc.so.2",
    "libtensorflow_framework.so.2",
    "python/_pywrap_tensorflow_internal.so",
)


def vendor() -> Vendor | None:
    return "rocm" if tf.test.is_built_with_rocm() else "cuda" if tf.test.is_built_with_cuda() else None


def describe() -> FrameworkFacts:
    info = dict(tf.sysconfig.get_build_info())
    flags = tf.sysconfig.get_compile_flags()
    code = _code() if vendor() else fatbin.Code([])
    return {
        "version": tf.__version__,
        "path": FOLDER,
        "vendor": vendor(),
        "cuda": _cuda_version() if vendor() == "cuda" else None,
        "cudnn": cudnn_version(),
        "nccl": _joined("NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"),
        "rocm": _rocm_version() if vendor() == "rocm" else None,
        "archs": code.archs,
        "ptx": code.ptx,
        "build": {
            "git_version": tf.version.GIT_VERSION,
            "compiler": tf.version.COMPILER_VERSION,
            "cxx_version": next((flag.partition("=")[2] for flag in flags if "-std=" in flag), None),
            "cxx11_abi": bool(tf.sysconfig.CXX11_ABI_FLAG),
            "cuda": tf.test.is_built_with_cuda(),
            "rocm": tf.test.is_built_with_rocm(),
            "xla": tf.test.is_built_with_xla(),
            "onednn": _uses_onednn(),
            "info": info,
        },
    }


@functools.lru_cache(maxsize=None)
def settings() -> dict[str, str]:
    """The constants that the build's own headers define."""
    text = "\n".join(read(f"{FOLDER}/include/{header}") for header in _HEADERS) if vendor() else ""
    return dict(re.findall(r'^#define (\w+) +"?([^"\s]*)', text, re.MULTILINE))


def cudnn_version() -> str | None:
    # The build information has the major version alone.
    declared = tf.sysconfig.get_build_info().get("cudnn_version") or settings().get("TF_CUDNN_VERSION")
    return (
        (_joined("CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL") or declared)
        if vendor() == "cuda"
        else None
    )


def _cuda_version() -> str | None:
    return tf.sysconfig.get_build_info().get("cuda_version") or settings().get("TF_CUDA_VERSION")


def _rocm_version() -> str | None:
    number = settings().get("TF_ROCM_VERSION", "")
    if number.isdigit():
        return f"{int(number) // 10000}.{int(number) // 100 % 100}.{int(number) % 100}"
    return tf.sysconfig.get_build_info().get("rocm_version")  # type: ignore[no-any-return]


def _joined(*names: str) -> str | None:
    return ".".join(settings()[name] for name in names) if settings().keys() >= set(names) else None


def _code() -> fatbin.Code:
    """The build's GPU code, read from its kernels: its own list writes compute_90 for sm_90 too."""
    declared = fatbin.Code(list(tf.sysconfig.get_build_info().get("cuda_compute_capabilities") or ()))
    found = (fatbin.code_of(f"{FOLDER}/{library}") for library in _WITH_KERNELS)
    return next((code for code in found if code.archs), declared)


def _uses_onednn() -> bool | None:
    try:
        from tensorflow.python.util import _pywrap_util_port
    except ImportError:  # it has no public form
        return None
    return bool(_pywrap_util_port.IsMklEnabled())

"""What this TensorFlow was built for. None of it needs a device."""

from __future__ import annotations

import os

import tensorflow as tf

from gpu_validate_suites.backends.framework import FrameworkFacts


def vendor() -> str | None:
    return "rocm" if tf.test.is_built_with_rocm() else "cuda" if tf.test.is_built_with_cuda() else None


def describe() -> FrameworkFacts:
    info = dict(tf.sysconfig.get_build_info())
    flags = tf.sysconfig.get_compile_flags()
    return {
        "version": tf.__version__,
        "path": os.path.dirname(tf.__file__),
        "vendor": vendor(),
        # Recent releases leave these out of the build information.
        "cuda": info.get("cuda_version") if vendor() == "cuda" else None,
        "cudnn": info.get("cudnn_version") if vendor() == "cuda" else None,
        "nccl": None,
        "rocm": info.get("rocm_version") if vendor() == "rocm" else None,
        "archs": list(info.get("cuda_compute_capabilities") or ()) if vendor() == "cuda" else [],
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


def _uses_onednn() -> bool | None:
    try:
        from tensorflow.python.util import _pywrap_util_port
    except ImportError:  # it has no public form
        return None
    return bool(_pywrap_util_port.IsMklEnabled())

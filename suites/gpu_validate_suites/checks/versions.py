"""What can be shown of a GPU build without a device. The judge holds the versions against `expect`.

Where the target does not want the GPUs that the framework was built for, only `libraries` runs.
"""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType

from gpu_validate_suites.backends.base import Backend
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.messages import Publish
from gpu_validate_suites.contract.outcomes import Failed, Skip
from gpu_validate_suites.contract.suites import FRAMEWORKS
from gpu_validate_suites.probes import elf, lazy

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # bare, and wrapped


@check(backends=FRAMEWORKS, per="backend")
def libraries(backend: Backend, publish: Publish) -> None:
    """Every library that the build would open for a GPU is there, whole, and loads."""
    opener = lazy.Opener(all_optional=not backend.gpus_wanted)
    publish(_module(backend, "libraries").open_all(opener))
    opener.open_parts()
    opener.finish()


@check(backends=FRAMEWORKS, per="backend")
def cudnn(backend: Backend, publish: Publish) -> None:
    """The cuDNN that loads is one that the framework accepts: its major version, and no older minor."""
    built_for, path = _module(backend, "build").cudnn_version(), lazy.mapped("libcudnn")
    if not built_for or not path:
        raise Skip(f"{backend.name} has loaded no cuDNN")
    if backend.name == "torch" and os.environ.get("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1":
        raise Skip("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK is set")
    loaded = lazy.cudnn_version(path)
    if "." not in built_for:
        publish({"cudnn": loaded})  # older releases of TensorFlow declare the major version alone
    has, wants = ([int(part) for part in version.split(".")[:2]] for version in (loaded, built_for))
    if has[0] != wants[0] or has < wants:
        message = f"{path}: cuDNN {loaded} is loaded, and {backend.name} was built for cuDNN {built_for}"
        raise Failed(message, library=path, built_for=built_for)


@check(backends=["torch"], per="backend", companion=["torchvision", "torchaudio"])
def companion(backend: Backend, publish: Publish, companion: str) -> None:
    """It has GPU kernels too. A CPU build imports beside any torch, and passes every check on the CPU."""
    archs = _module(backend, "libraries").companion_archs(companion)
    if archs is None:
        raise Skip(f"{companion} is not installed")
    publish({f"{companion}_archs": archs})


@check(backends=["tensorflow"], per="backend")
def libdevice(backend: Backend) -> None:
    """XLA finds libdevice. Keras's optimizers, and many plain operations, are compiled on first use."""
    if _module(backend, "build").vendor() != "cuda":
        raise Skip("libdevice belongs to CUDA")
    candidates = _module(backend, "libraries").libdevice_candidates()
    # XLA settles on the first folder that exists, whatever is in it.
    path = next(each for each in candidates if os.path.isdir(os.path.dirname(each)))
    with elf.content_of(path) as content:
        if content[:4] not in _BITCODE:
            raise Failed(f"libdevice not found at {path}", searched=candidates)


def _module(backend: Backend, name: str) -> ModuleType:
    if sys.platform != "linux":
        raise Skip("only Linux builds are looked into")
    return importlib.import_module(f"gpu_validate_suites.backends.{backend.name}.{name}")

"""What a GPU build of torch needs beyond what its import loads."""

from __future__ import annotations

import glob
import importlib
import os
import re

import torch

from gpu_validate_suites.backends.torch.build import vendor
from gpu_validate_suites.contract.facts.backends import FrameworkFacts
from gpu_validate_suites.contract.outcomes import Failed
from gpu_validate_suites.probes.files import entries
from gpu_validate_suites.probes.libraries import dlopen, elf, fatbin
from gpu_validate_suites.probes.python.importing import has_code

_FLAVOURS = {"cpu": None, "cu": "cuda", "rocm": "rocm", "xpu": "xpu"}


def open_all(opener: dlopen.Opener) -> FrameworkFacts:
    kernels = dlopen.mapped("libtorch_cuda") or dlopen.mapped("libtorch_hip")
    if kernels:
        for name in elf.constants(kernels, "libtorch_cuda_linalg", r"\.so"):
            opener.open(name, kernels)
        # This one names the build's NVRTC or hiprtc. It needs the driver, so it is not opened itself.
        for name in elf.needed(os.path.join(os.path.dirname(kernels), "libcaffe2_nvrtc.so")):
            opener.open(name, kernels)
    return {"rocblas_archs": _rocblas_archs()} if vendor() == "rocm" else {}


def _rocblas_archs() -> list[str]:
    """The GPUs that rocBLAS has kernel files for. Slim images and split wheels leave some out."""
    rocblas = dlopen.mapped("librocblas")
    if not rocblas:
        return []
    folder = os.environ.get("ROCBLAS_TENSILE_LIBPATH") or f"{os.path.dirname(rocblas)}/rocblas/library"
    return sorted(set(re.findall(fatbin.GFX, " ".join(entries(folder)))))


def companion_archs(name: str) -> list[str] | None:
    """The GPUs that a companion has code for; None if absent. Raises if it does not fit torch."""
    if not has_code(name, namespaces=False):
        return None
    module = importlib.import_module(name)
    version = getattr(module, "__version__", "")
    tag = re.search(rf"\+({'|'.join(_FLAVOURS)})", version)
    if (tag and _FLAVOURS[tag[1]] != vendor()) or (
        name == "torchvision" and not _has_gpu_kernel("torchvision::nms")
    ):
        raise Failed(
            f"{name} {version} has no kernels for the GPUs that torch {torch.__version__} drives",
            companion=name,
        )
    folder = glob.escape(os.path.dirname(module.__file__ or ""))
    libraries = [*glob.glob(f"{folder}/_C*.so"), *glob.glob(f"{folder}/lib/lib{name}.so")]
    return next(filter(None, (fatbin.code_of(library).archs for library in libraries)), [])


def _has_gpu_kernel(operator: str) -> bool:
    # ROCm's are registered as CUDA's.
    return bool(re.search(r"^CUDA:", torch._C._dispatch_dump(operator), re.MULTILINE))

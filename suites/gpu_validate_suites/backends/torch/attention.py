"""Hold torch to one attention kernel. Left alone, it runs only its favourite, and a job may get another."""

from __future__ import annotations

import contextlib
import importlib
import re
import warnings
from typing import Any, Iterator, Sequence

import torch

from gpu_validate_suites.backends.base import Device
from gpu_validate_suites.contract.outcomes import Skip

# Each kernel's name in `torch.backends.cuda`, and in `SDPBackend`.
_NAMES = {
    "flash": ("flash", "FLASH_ATTENTION"),
    "efficient": ("mem_efficient", "EFFICIENT_ATTENTION"),
    "cudnn": ("cudnn", "CUDNN_ATTENTION"),
    "math": ("math", "MATH"),
}
_UNAVAILABLE = "No available kernel|No viable backend|Torch was not compiled with"
_NOT_A_REASON = "not used because|runtime disabled"  # of the kernels that we have turned off


@contextlib.contextmanager
def only(kernel: str, device: Device) -> Iterator[None]:
    """Allow no other kernel. Raises Skip if torch says that the build, GPU or type does not have this one."""
    if not device.name.startswith(("cuda", "rocm")):
        raise Skip(f"torch has a choice of attention kernels on CUDA and ROCm, not on {device}")
    is_enabled = getattr(torch.backends.cuda, f"{_NAMES[kernel][0]}_sdp_enabled", None)
    if not is_enabled or not hasattr(torch.nn.functional, "scaled_dot_product_attention"):
        raise Skip(f"torch {torch.__version__} has no {kernel} attention")
    if not is_enabled():  # as cuDNN's was while it was experimental
        raise Skip(f"{kernel} attention is turned off in this torch")
    with warnings.catch_warnings(record=True) as caught, _selection(kernel):
        warnings.simplefilter("always")
        try:
            yield
        except RuntimeError as error:
            if not re.search(_UNAVAILABLE, str(error)):
                raise
            reason = _reason([str(each.message) for each in caught]) or error
            raise Skip(f"torch has no {kernel} attention for this: {reason}") from None


def _selection(kernel: str) -> Any:
    with contextlib.suppress(ImportError, AttributeError):  # before 2.3
        attention = importlib.import_module("torch.nn.attention")
        return attention.sdpa_kernel(getattr(attention.SDPBackend, _NAMES[kernel][1]))
    return torch.backends.cuda.sdp_kernel(
        enable_flash=kernel == "flash",
        enable_mem_efficient=kernel == "efficient",
        enable_math=kernel == "math",
    )


def _reason(said: Sequence[str]) -> str:
    """torch gives its reasons as warnings."""
    reasons = (each.partition(" (Triggered internally")[0] for each in said)
    return " ".join(each for each in reasons if not re.search(_NOT_A_REASON, each))

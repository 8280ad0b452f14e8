"""What the CUDA driver, the HIP runtime and NVML say in the same way."""

from __future__ import annotations

from typing import TypedDict

COMPUTE_MODES = ("default", "exclusive-thread", "prohibited", "exclusive-process")  # by code


class CallError(TypedDict):
    call: str  # cuInit
    code: int  # 802
    name: str  # CUDA_ERROR_SYSTEM_NOT_READY

"""What the CUDA driver, the HIP runtime and NVML say in the same way."""

from __future__ import annotations

from typing import Literal, TypedDict

Vendor = Literal["cuda", "rocm"]

NO_DEVICE = (100, 101)  # from starting either driver: HIP 5 gives the second
COMPUTE_MODES = ("default", "exclusive-thread", "prohibited", "exclusive-process")  # by code


class CallError(TypedDict):
    call: str  # cuInit
    code: int  # 802
    name: str  # CUDA_ERROR_SYSTEM_NOT_READY

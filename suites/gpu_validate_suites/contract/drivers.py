"""What the CUDA driver, the HIP runtime and NVML say in the same way."""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, TypedDict

Vendor = Literal["cuda", "rocm"]

COMPUTE_MODES = ("default", "exclusive-thread", "prohibited", "exclusive-process")  # by code


class CallError(TypedDict):
    call: str  # cuInit
    code: int  # 802
    name: str  # CUDA_ERROR_SYSTEM_NOT_READY


class Code(IntEnum):
    """Errors of the CUDA driver. HIP numbers those that it has alike."""

    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    STUB_LIBRARY = 34
    INSUFFICIENT_DRIVER = 35
    CALL_REQUIRES_NEWER_DRIVER = 36
    DEVICE_UNAVAILABLE = 46
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    ECC_UNCORRECTABLE = 214
    JIT_COMPILER_NOT_FOUND = 221
    UNSUPPORTED_PTX_VERSION = 222
    JIT_COMPILATION_DISABLED = 223
    OPERATING_SYSTEM = 304
    NOT_FOUND = 500
    SYSTEM_NOT_READY = 802
    SYSTEM_DRIVER_MISMATCH = 803
    COMPAT_NOT_SUPPORTED_ON_DEVICE = 804
    UNKNOWN = 999


class NvmlCode(IntEnum):
    NOT_SUPPORTED = 3
    NO_PERMISSION = 4
    NOT_FOUND = 6
    FUNCTION_NOT_FOUND = 13
    GPU_IS_LOST = 15
    LIB_RM_VERSION_MISMATCH = 18


NO_DEVICE = (Code.NO_DEVICE, Code.INVALID_DEVICE)  # from starting either driver: HIP 5 gives the second

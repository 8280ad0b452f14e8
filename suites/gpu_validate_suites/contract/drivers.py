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
    NVLINK_UNCORRECTABLE = 220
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
    INVALID_ARGUMENT = 2
    NOT_SUPPORTED = 3
    NO_PERMISSION = 4
    NOT_FOUND = 6
    INSUFFICIENT_POWER = 8
    IRQ_ISSUE = 11
    LIBRARY_NOT_FOUND = 12
    FUNCTION_NOT_FOUND = 13
    CORRUPTED_INFOROM = 14
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    LIB_RM_VERSION_MISMATCH = 18
    ARGUMENT_VERSION_MISMATCH = 25
    DEPRECATED = 26
    UNKNOWN = 999


NO_DEVICE = (Code.NO_DEVICE, Code.INVALID_DEVICE)  # from starting either driver: HIP 5 gives the second
NO_JIT = (Code.JIT_COMPILER_NOT_FOUND, Code.UNSUPPORTED_PTX_VERSION, Code.JIT_COMPILATION_DISABLED)

# A kernel's exceptions. After one, every call of the process returns it, on every GPU.
STICKY = (214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721)
STICKY_IN_WORDS = (  # as the runtimes put them, and so the frameworks
    r"(CUDA|HIP) error: (uncorrectable (ECC|NVLink)|an illegal (memory access|instruction)|misaligned address"
    r"|unspecified launch failure|the launch timed out|hardware stack error|device-side assert"
    r"|Invalid access of peer GPU memory)"
    r"|CUDA_ERROR_(CONTAINED|ILLEGAL_|LAUNCH_(FAILED|TIMEOUT)|\w+_UNCORRECTABLE)"
)

# The GPU, this user or this driver has no such reading. Any other code is an error.
NVML_LACKS = (
    NvmlCode.NOT_SUPPORTED,
    NvmlCode.NO_PERMISSION,
    NvmlCode.FUNCTION_NOT_FOUND,
    NvmlCode.ARGUMENT_VERSION_MISMATCH,
    NvmlCode.DEPRECATED,
)

"""Each vendor's symbols, argument types and constants, under names that both share.

The tests turn these tables into static assertions against the vendors' own headers.
"""

from __future__ import annotations

from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from typing import Any, Mapping, NamedTuple


class Table(NamedTuple):
    functions: Mapping[str, tuple[Any, ...]]  # the symbol, then the type of each argument
    attributes: Mapping[str, tuple[str, int]]  # of a device; most go by their key in `NativeDevice`
    constants: Mapping[str, tuple[str, int]]


Handle = Host = c_void_p
Address = c_uint64  # on a device
_LAUNCH = (Handle, *[c_uint] * 7, Handle, POINTER(c_void_p), POINTER(c_void_p))

CUDA = Table(
    functions={
        "init": ("cuInit", c_uint),
        "version": ("cuDriverGetVersion", POINTER(c_int)),
        "error_name": ("cuGetErrorName", c_int, POINTER(c_char_p)),
        "device_count": ("cuDeviceGetCount", POINTER(c_int)),
        "device": ("cuDeviceGet", POINTER(c_int), c_int),
        "model": ("cuDeviceGetName", c_char_p, c_int, c_int),
        "pci": ("cuDeviceGetPCIBusId", c_char_p, c_int, c_int),
        "uuid": ("cuDeviceGetUuid_v2", Host, c_int),
        "total_memory": ("cuDeviceTotalMem_v2", POINTER(c_size_t), c_int),
        "attribute": ("cuDeviceGetAttribute", POINTER(c_int), c_int, c_int),
        "retain_context": ("cuDevicePrimaryCtxRetain", POINTER(Handle), c_int),
        "release_context": ("cuDevicePrimaryCtxRelease_v2", c_int),
        "activate": ("cuCtxSetCurrent", Handle),
        "can_reach_peer": ("cuDeviceCanAccessPeer", POINTER(c_int), c_int, c_int),
        "reach_peer": ("cuCtxEnablePeerAccess", Handle, c_uint),
        "load_module": ("cuModuleLoadData", POINTER(Handle), Host),
        "unload_module": ("cuModuleUnload", Handle),
        "function": ("cuModuleGetFunction", POINTER(Handle), Handle, c_char_p),
        "occupancy": ("cuOccupancyMaxActiveBlocksPerMultiprocessor", POINTER(c_int), Handle, c_int, c_size_t),
        "launch": ("cuLaunchKernel", *_LAUNCH),
        "create_stream": ("cuStreamCreate", POINTER(Handle), c_uint),
        "destroy_stream": ("cuStreamDestroy_v2", Handle),
        "wait": ("cuStreamSynchronize", Handle),
        "create_event": ("cuEventCreate", POINTER(Handle), c_uint),
        "destroy_event": ("cuEventDestroy_v2", Handle),
        "record_event": ("cuEventRecord", Handle, Handle),
        "milliseconds": ("cuEventElapsedTime", POINTER(c_float), Handle, Handle),
        "memory_info": ("cuMemGetInfo_v2", POINTER(c_size_t), POINTER(c_size_t)),
        "allocate": ("cuMemAlloc_v2", POINTER(Address), c_size_t),
        "free": ("cuMemFree_v2", Address),
        "allocate_pinned": ("cuMemHostAlloc", POINTER(Host), c_size_t, c_uint),
        "free_pinned": ("cuMemFreeHost", Host),
        "pointer_attribute": ("cuPointerGetAttribute", Host, c_int, Address),
        "set_bytes": ("cuMemsetD8Async", Address, c_ubyte, c_size_t, Handle),
        "copy_in": ("cuMemcpyHtoDAsync_v2", Address, Host, c_size_t, Handle),
        "copy_out": ("cuMemcpyDtoHAsync_v2", Host, Address, c_size_t, Handle),
        "copy_within": ("cuMemcpyDtoDAsync_v2", Address, Address, c_size_t, Handle),
        "copy_peer": ("cuMemcpyPeerAsync", Address, Handle, Address, Handle, c_size_t, Handle),
    },
    attributes={
        "warp": ("CU_DEVICE_ATTRIBUTE_WARP_SIZE", 10),
        "multiprocessors": ("CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT", 16),
        "watchdog": ("CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT", 17),
        "integrated": ("CU_DEVICE_ATTRIBUTE_INTEGRATED", 18),
        "compute_mode": ("CU_DEVICE_ATTRIBUTE_COMPUTE_MODE", 20),
        "ecc": ("CU_DEVICE_ATTRIBUTE_ECC_ENABLED", 32),
        "memory_clock": ("CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE", 36),
        "memory_bus": ("CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH", 37),
        "major": ("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR", 75),
        "minor": ("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR", 76),
    },
    constants={
        "out_of_memory": ("CUDA_ERROR_OUT_OF_MEMORY", 2),
        "peer_unsupported": ("CUDA_ERROR_PEER_ACCESS_UNSUPPORTED", 217),
        "not_found": ("CUDA_ERROR_NOT_FOUND", 500),
        "peer_already_reached": ("CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED", 704),
        "too_many_peers": ("CUDA_ERROR_TOO_MANY_PEERS", 711),
        "non_blocking": ("CU_STREAM_NON_BLOCKING", 1),
        "pointer_device": ("CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL", 9),
        "arguments": ("CU_LAUNCH_PARAM_BUFFER_POINTER", 1),
        "arguments_size": ("CU_LAUNCH_PARAM_BUFFER_SIZE", 2),
        "arguments_end": ("CU_LAUNCH_PARAM_END", 0),
    },
)

HIP = Table(
    functions={
        "init": ("hipInit", c_uint),
        "version": ("hipRuntimeGetVersion", POINTER(c_int)),
        "error_name": ("hipGetErrorName", c_int),
        "device_count": ("hipGetDeviceCount", POINTER(c_int)),
        "device": ("hipDeviceGet", POINTER(c_int), c_int),
        "model": ("hipDeviceGetName", c_char_p, c_int, c_int),
        "pci": ("hipDeviceGetPCIBusId", c_char_p, c_int, c_int),
        "uuid": ("hipDeviceGetUuid", Host, c_int),
        "total_memory": ("hipDeviceTotalMem", POINTER(c_size_t), c_int),
        "attribute": ("hipDeviceGetAttribute", POINTER(c_int), c_int, c_int),
        "properties": ("hipGetDevicePropertiesR0600", Host, c_int),
        "properties_before_6": ("hipGetDeviceProperties", Host, c_int),
        "activate": ("hipSetDevice", c_int),
        "can_reach_peer": ("hipDeviceCanAccessPeer", POINTER(c_int), c_int, c_int),
        "reach_peer": ("hipDeviceEnablePeerAccess", c_int, c_uint),
        "load_module": ("hipModuleLoadData", POINTER(Handle), Host),
        "unload_module": ("hipModuleUnload", Handle),
        "function": ("hipModuleGetFunction", POINTER(Handle), Handle, c_char_p),
        "occupancy": (
            "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor",
            POINTER(c_int),
            Handle,
            c_int,
            c_size_t,
        ),
        "launch": ("hipModuleLaunchKernel", *_LAUNCH),
        "create_stream": ("hipStreamCreateWithFlags", POINTER(Handle), c_uint),
        "destroy_stream": ("hipStreamDestroy", Handle),
        "wait": ("hipStreamSynchronize", Handle),
        "create_event": ("hipEventCreateWithFlags", POINTER(Handle), c_uint),
        "destroy_event": ("hipEventDestroy", Handle),
        "record_event": ("hipEventRecord", Handle, Handle),
        "milliseconds": ("hipEventElapsedTime", POINTER(c_float), Handle, Handle),
        "memory_info": ("hipMemGetInfo", POINTER(c_size_t), POINTER(c_size_t)),
        "allocate": ("hipMalloc", POINTER(Address), c_size_t),
        "free": ("hipFree", Address),
        "allocate_pinned": ("hipHostMalloc", POINTER(Host), c_size_t, c_uint),
        "free_pinned": ("hipHostFree", Host),
        "pointer_attribute": ("hipPointerGetAttribute", Host, c_int, Address),
        "set_bytes": ("hipMemsetD8Async", Address, c_ubyte, c_size_t, Handle),
        "copy_in": ("hipMemcpyHtoDAsync", Address, Host, c_size_t, Handle),
        "copy_out": ("hipMemcpyDtoHAsync", Host, Address, c_size_t, Handle),
        "copy_within": ("hipMemcpyDtoDAsync", Address, Address, c_size_t, Handle),
        "copy_peer": ("hipMemcpyPeerAsync", Address, c_int, Address, c_int, c_size_t, Handle),
    },
    attributes={
        "ecc": ("hipDeviceAttributeEccEnabled", 0),
        "compute_mode": ("hipDeviceAttributeComputeMode", 6),
        "integrated": ("hipDeviceAttributeIntegrated", 16),
        "watchdog": ("hipDeviceAttributeKernelExecTimeout", 18),
        "memory_bus": ("hipDeviceAttributeMemoryBusWidth", 59),
        "memory_clock": ("hipDeviceAttributeMemoryClockRate", 60),
        "multiprocessors": ("hipDeviceAttributeMultiprocessorCount", 63),
        "warp": ("hipDeviceAttributeWarpSize", 87),
    },
    constants={
        "out_of_memory": ("hipErrorOutOfMemory", 2),
        "peer_unsupported": ("hipErrorPeerAccessUnsupported", 217),
        "not_found": ("hipErrorNotFound", 500),
        "peer_already_reached": ("hipErrorPeerAccessAlreadyEnabled", 704),
        "non_blocking": ("hipStreamNonBlocking", 1),
        "pointer_device": ("HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL", 9),
        "arguments": ("HIP_LAUNCH_PARAM_BUFFER_POINTER", 1),
        "arguments_size": ("HIP_LAUNCH_PARAM_BUFFER_SIZE", 2),
        "arguments_end": ("HIP_LAUNCH_PARAM_END", 3),
    },
)

HIPRTC = Table(
    functions={
        "error_name": ("hiprtcGetErrorString", c_int),
        "create": ("hiprtcCreateProgram", POINTER(Handle), c_char_p, c_char_p, c_int, Host, Host),
        "compile": ("hiprtcCompileProgram", Handle, c_int, POINTER(c_char_p)),
        "log_size": ("hiprtcGetProgramLogSize", Handle, POINTER(c_size_t)),
        "log": ("hiprtcGetProgramLog", Handle, c_char_p),
        "code_size": ("hiprtcGetCodeSize", Handle, POINTER(c_size_t)),
        "code": ("hiprtcGetCode", Handle, c_char_p),
        "destroy": ("hiprtcDestroyProgram", POINTER(Handle)),
    },
    attributes={},
    constants={"not_found": ("HIPRTC_ERROR_INTERNAL_ERROR", 11)},
)

# No attribute names the architecture, and hipDeviceProp_t was laid out anew in ROCm 6.
HIP_PROPERTIES_ROOM = 4096
HIP_ARCH_OFFSETS = {"properties": 1160, "properties_before_6": 396}

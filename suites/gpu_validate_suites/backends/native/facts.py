"""What the native back end reports. A key is absent when loading did not get that far."""

from __future__ import annotations

from typing import TypedDict

from gpu_validate_suites.contract.drivers import CallError


class NativeDevice(TypedDict, total=False):
    name: str  # cuda:0 or rocm:0; always there
    error: CallError  # the device could not be described in full
    model: str
    arch: str  # sm_90 or gfx942
    memory: int  # bytes
    pci: str  # 0000:3b:00.0, in lower case; partitions share their parent's
    uuid: str  # GPU-..., or MIG-... for an instance
    multiprocessors: int
    integrated: bool
    watchdog: bool  # kernels have a time limit, as on a GPU that drives a display
    ecc: bool
    compute_mode: str  # default, exclusive-thread, prohibited or exclusive-process
    memory_clock: int  # the peak, in kHz
    memory_bus: int  # bits


class NativeFacts(TypedDict, total=False):
    vendor: str  # nvidia or amd
    library: str  # the file that was mapped, with links resolved
    load_error: str  # the loader's words, in place of `library`
    api_version: str  # 13.0: the newest CUDA that the driver runs, or the version of the HIP runtime
    init_error: CallError
    compiler_error: str  # hiprtc is absent, or refused the kernels
    devices: list[NativeDevice]


NO_DEVICE = (100, 101)  # from starting either driver: HIP 5 gives the second

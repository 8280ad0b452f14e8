"""What each GPU reports of its own state, in one shape for both vendors."""

from __future__ import annotations

from typing import TypedDict

from gpu_validate_suites.contract.drivers import CallError

POWER_BRAKE = 0x80  # bits of `clock_reasons`
THERMAL_SLOWDOWN = 0x20 | 0x40
LINK = ("link_gen", "link_gen_max", "link_width", "link_width_max")
FELL_OFF_THE_BUS = 79  # its Xid


class Process(TypedDict):
    pid: int  # as the host numbers it, which may not be as a container does
    name: str | None
    memory: int | None


class RemappedRows(TypedDict):
    corrected: int
    uncorrected: int
    pending: bool
    failed: bool


class RetiredPages(TypedDict):
    count: int
    pending: bool
    failed: bool  # only AMD tells


class GpuReadings(TypedDict, total=False):
    """One GPU's state. A reading that is absent has its key in `unsupported` or in `errors`."""

    unsupported: list[str]
    errors: dict[str, CallError]  # NVML's 15 is a lost GPU. Under `handle`, the GPU gave no reading at all.

    index: int  # as nvidia-smi counts, or by PCI address; not as the compute driver does
    model: str
    uuid: str
    pci: str  # 0000:3b:00.0
    brand: str  # geforce, tesla, nvidia, ...
    memory_total: int  # bytes
    memory_free: int
    mig: bool
    mig_instances: list[str]  # their UUIDs
    compute_mode: str  # one of COMPUTE_MODES
    display_active: bool
    ecc_corrected: int  # since the driver was loaded
    ecc_uncorrected: int
    remapped_rows: RemappedRows
    retired_pages: RetiredPages
    clock_reasons: list[int]  # NVML's mask, once for each poll
    clock: int  # MHz
    temperature: float  # Celsius
    temperature_limit: float  # where the GPU slows itself down
    power: float  # W
    power_limit: float
    link_gen: int  # as it is now: an idle link slows down
    link_gen_max: int  # the most that both ends of the link can do
    link_width: int
    link_width_max: int
    processes: list[Process]


class Event(TypedDict):
    pci: str
    xid: int
    sequence: int  # of the record; it only grows
    text: str


class NvmlFacts(TypedDict, total=False):
    library: str  # the file that was mapped
    error: CallError  # 12: there is no library; 9: no kernel module; 18: their versions differ
    driver: str  # 580.65.06
    gpus: list[GpuReadings]


class MonitorFacts(NvmlFacts, total=False):
    source: str  # NVML or amdgpu
    kernel_log: list[Event] | None
    exclusive: bool  # some GPU admits one process at a time

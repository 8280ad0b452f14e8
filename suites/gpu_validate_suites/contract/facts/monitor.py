"""What each GPU reports of its own state, in one shape for both vendors."""

from __future__ import annotations

from typing import TypedDict

from gpu_validate_suites.contract.drivers import CallError

POWER_BRAKE = 0x80  # bits of `clock_reasons`
THERMAL_SLOWDOWN = 0x20 | 0x40
POWER_CAP = 0x4  # normal under load
HARDWARE_SLOWDOWN = 0x8  # also set with 0x40 and 0x80, which say why
LINK = ("link_gen", "link_gen_max", "link_width", "link_width_max")
NO_FABRIC, FABRIC_NOT_STARTED, FABRIC_COMPLETED = 0, 1, 3  # its states; 2 is in progress
FELL_OFF_THE_BUS = 79  # its Xid


def slowdowns(reasons: int) -> dict[str, bool]:
    """What one reading of `clock_reasons` says, by the name of each one's metric."""
    brake, heat = bool(reasons & POWER_BRAKE), bool(reasons & THERMAL_SLOWDOWN)
    unexplained = bool(reasons & HARDWARE_SLOWDOWN) and not brake and not heat
    capped = bool(reasons & POWER_CAP)
    return {
        "power_brake": brake,
        "thermal_throttle": heat,
        "hardware_slowdown": unexplained,
        "power_cap": capped,
    }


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


class LinkErrors(TypedDict, total=False):
    """Sums over a GPU's links, since the driver was loaded."""

    corrected: int  # CRC errors and replays
    recoveries: int  # a link went down and was trained again
    uncorrected: int


class PeerLinks(TypedDict, total=False):
    """NVLinks, or the other GPUs that XGMI reaches."""

    active: int
    down: list[int]  # NVLinks, by number; also those that have no bridge
    switched: bool  # they lead to an NVSwitch
    hive: str  # of XGMI
    errors: LinkErrors


class Fabric(TypedDict):
    state: int
    status: int  # an NVML code, once it is completed
    health: int  # NVML's mask


class GpuReadings(TypedDict, total=False):
    """One GPU's state. A reading that is absent has its key in `unsupported` or in `errors`."""

    unsupported: list[str]
    errors: dict[str, CallError]  # NVML's 15 is a lost GPU. Under `handle`, the GPU gave no reading at all.

    index: int  # as nvidia-smi counts, or by PCI address; not as the compute driver does
    model: str
    uuid: str
    pci: str  # 0000:3b:00.0
    serial: str
    vbios: str
    brand: str  # geforce, tesla, nvidia, ...
    passed_through: bool  # to a virtual machine
    numa_node: int
    memory_total: int  # bytes
    memory_free: int
    mig: bool
    mig_instances: list[str]  # their UUIDs
    compute_mode: str  # one of COMPUTE_MODES
    display_active: bool
    recovery_action: int  # what the driver says that the GPU needs; 0 is nothing
    inforom_valid: bool
    ecc: bool
    ecc_corrected: int  # since the driver was loaded; without persistence mode, since it last had no client
    ecc_uncorrected: int
    ecc_uncorrected_ever: int
    ecc_deferred: int  # found in memory that nothing has read yet
    sram_worn: bool  # its errors have passed the vendor's limit for a return
    unrepairable: bool
    repair_pending: bool  # of a memory channel or a TPC
    remapped_rows: RemappedRows
    retired_pages: RetiredPages
    clock_reasons: list[int]  # NVML's mask, once for each poll
    clock: int  # MHz
    clock_max: int
    temperature: float  # Celsius
    temperature_limit: float  # where the GPU slows itself down
    memory_temperature: float
    memory_temperature_limit: float
    power: float  # W
    power_limit: float
    link_gen: int  # as it is now: an idle link slows down
    link_gen_max: int  # the most that both ends of the link can do
    link_width: int
    link_width_max: int
    card_width: int  # what the card could do in any slot
    slot_known: bool  # otherwise the two maxima may be the card's alone
    link_replays: int
    c2c: bool  # copies to the host go over NVLink-C2C, and not over PCIe
    peer_links: PeerLinks
    fabric: Fabric
    processes: list[Process]


READINGS = [key for key in GpuReadings.__annotations__ if key not in ("index", "unsupported", "errors")]


class Event(TypedDict):
    pci: str  # of the GPU, or of an NVSwitch
    xid: int | None  # None for an SXid, and for most of amdgpu's messages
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

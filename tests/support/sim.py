"""Machines with simulated GPUs. The drivers, in tests/sim, run the product's real kernel source on the CPU.

    machine = sim.Machine("cuda", gpus=8)                          # or "rocm"; all healthy
    machine = sim.Machine("rocm", [sim.Gpu(), sim.Gpu(hang=True)])  # the second one is not
    machine = sim.Machine("cuda", init_error=802)
    subprocess.run(command, env={**os.environ, **machine.env()})

`Gpu` and `Machine` list every setting and fault. `env()` builds the libraries on first use, and puts them on
LD_LIBRARY_PATH, with the description in GPU_SIM, which only they read. Add CUDA_VISIBLE_DEVICES,
HIP_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES to it and they obey. AMD has no library like NVML: `write_sysfs`
lays the same readings out as amdgpu does. Tests that use any of this belong to the tier `toolchains`.

GPU memory is real memory here, so the default GPU is tiny. A large `memory` costs nothing in the quick level.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tests.sim import build, sysfs

MIB = 1 << 20
ACCELERATORS = ("cuda", "rocm")
UUID_ENDING = "444455556666"
_ONLY_IN_SYSFS = ("xgmi", "hive", "numa_node", "slot_width", "partitions", "pci_path")


@dataclass(frozen=True)
class Gpu:
    # What it is. None takes the vendor's default, or one that differs from slot to slot.
    model: str | None = None
    arch: str | None = None
    pci: str | None = None
    uuid: str | None = None
    memory: int = 16 * MIB
    real_memory: int | None = None  # all that a context sees, where `memory` is too large to fill
    memory_used: int = 0  # by other processes
    multiprocessors: int = 2
    memory_clock: int = 2_619_000  # kHz
    memory_bus: int = 5120  # bits
    ecc: bool = True
    integrated: bool = False
    watchdog: bool = False
    compute_mode: int = 0  # 2 is prohibited, 3 is exclusive
    peer_access: bool = True
    mig_instances: int | None = None  # None: MIG is off
    partitions: int = 1  # AMD only: devices that share its address, but for the function, and its UUID
    hidden_from_driver: bool = False
    hidden_from_nvml: bool = False

    # How fast it is, in GB/s, by a virtual clock.
    memory_rate: float = 2800  # read plus written
    host_rate: float = 50
    peer_rate: float = 350
    slow_peer: int | None = None  # direct copies to the GPU in this slot run at a tenth of that
    slow_timings: int = 0  # this many of the first measurements come out 1000 times slower

    # What NVML or sysfs says of it.
    brand: int = 14  # NVML_BRAND_NVIDIA; 5 is GeForce
    serial: str | None = None
    vbios: str | None = "96.00.74.00.0D"
    passed_through: bool = False  # NVIDIA only
    display_active: bool = False
    recovery_action: int = 0  # NVIDIA only; 1 is a reset
    ecc_corrected: int = 0
    ecc_uncorrected: int = 0
    ecc_aggregate: int = 1000  # NVIDIA only: a long life's worth, which proves nothing
    ecc_deferred: int = 0  # AMD only
    aca: bool = False  # AMD only: the counts are in ras/aca_*, as on MI300
    every_page_says_f: bool = False  # AMD only: a driver from before April 2024
    sram_worn: bool = False  # NVIDIA only, as are the next three
    unrepairable: bool = False
    repair_pending: bool = False
    remapped_rows: int = 0
    remapped_corrected: int = 0  # NVIDIA only: more rows, remapped for corrected errors
    remap_pending: bool = False  # on AMD, a bad page that is pending
    remap_failed: bool = False  # on AMD, one that could not be retired
    retired_pages: int = 0
    retirement_pending: bool = False
    clock_reasons: Sequence[int] = (0x1,)  # NVIDIA only; each poll takes the next, round and round
    clock: int = 1980  # MHz; kernels take longer at a lower one
    clock_max: int = 1980
    temperature: int = 41
    temperature_limit: int = 89
    memory_temperature: int | None = 45
    memory_temperature_limit: int | None = 95
    power: int = 120  # W
    power_limit: int = 700
    link_gen: int = 5  # under load; NVML says 1 while no work is queued
    link_gen_max: int = 5
    link_width: int = 16
    link_width_max: int = 16
    # The most lanes of its slot. None: on NVIDIA no slot can be seen, and on AMD it has `link_width_max`.
    slot_width: int | None = None
    # AMD only, in place of the link above: the name and files of each PCI device from the root to the GPU.
    pci_path: Sequence[tuple[str, Mapping[str, object]]] = ()
    numa_node: int = -1
    link_replays: int = 0
    c2c: bool = False  # NVIDIA only
    nvlinks: str | None = None  # a character for each: 1 is active, 0 is down
    nvswitch: bool = False
    fabric_state: int = 0  # NVML's: 0 is none, 2 in progress, 3 completed
    fabric_status: int = 0
    fabric_health: int = 0
    xgmi: Sequence[int] = ()  # the slots that it has a link to
    hive: int = 1
    link_corrected: int = 0  # on NVLink or XGMI
    link_recoveries: int = 0  # NVIDIA only
    link_uncorrected: int = 0  # AMD only
    counters: str | None = None  # NVIDIA only: a file whose lines, "ecc_aggregate 7", replace those counts
    processes: Sequence[tuple[int, str, int]] = ()  # pid, name ("" if hidden), bytes
    # NVML's code by reading (see tests/sim/nvml.cpp), or for `all` of them, or for the `handle`. 3 is "not
    # supported", 15 is "lost".
    nvml_errors: Mapping[str, int] = field(default_factory=dict)

    # Faults. An `_error` is the driver's code.
    describe_error: int = 0
    context_error: int = 0
    module_error: int = 0
    launch_error: int = 0  # from the launch itself
    # From the wait for any kernel, and from every call after it: for 700 or 719, on every GPU of the process.
    kernel_error: int = 0
    kernel_error_after: int = 0  # kernels that a process first runs well
    hang: bool = False  # the wait for any kernel never ends, and holds up the other GPUs too
    allocation_limit: int | None = None  # no more bytes than this are given out, whatever is said to be free
    flipped_copy: str | None = None  # copies of this kind flip a bit: in, out, within or peer
    dropped_copy: str | None = None  # copies of this kind do nothing
    corrupt_peer_copy: bool = False  # direct copies to and from it flip a bit; those through the host do not
    stuck_bit: int | None = None  # this bit of its memory, 8 * offset + bit, is always 1
    dropped_kernel: str | None = None  # this kernel does nothing
    wrong_kernel: str | None = None  # this kernel flips the first bit of its output,
    wrong_after: int = 0  # once it has been right this many times


_OPTIONAL = [each.name for each in dataclasses.fields(Gpu) if each.default is None]


class Machine:
    def __init__(
        self,
        accelerator="cuda",
        gpus=1,  # a count of healthy ones, or a list of `Gpu`
        *,
        api_version=None,  # "13.0" for CUDA, "6.3" for HIP
        driver="580.65.06",  # as NVML gives it
        init_error=0,  # of cuInit or hipInit
        nvml_init_error=0,
        has_driver=True,  # False leaves libcuda or libamdhip64 out
        has_nvml=True,
        compiler="working",  # hiprtc: working, missing, failing or crashing
        every_mig_instance=False,  # CUDA lists them all, as it does from driver 570
        kernel_source=None,  # in place of the product's
    ):
        self.accelerator = accelerator
        listed = [Gpu()] * gpus if isinstance(gpus, int) else gpus
        self.gpus = [self._completed(gpu, slot) for slot, gpu in enumerate(listed)]
        self._has_driver, self._has_nvml, self._kernel_source = has_driver, has_nvml, kernel_source
        major, minor = map(int, (api_version or ("13.0" if accelerator == "cuda" else "6.3")).split("."))
        self._settings = {
            "api_version": (major * 100 + minor) * (10 if accelerator == "cuda" else 100_000),
            "driver": driver,
            "init_error": init_error,
            "nvml_init_error": nvml_init_error,
            "compiler": compiler,
            "every_mig_instance": every_mig_instance,
        }

    def _completed(self, gpu, slot):
        if self.accelerator == "cuda":
            model, arch, uuid = (
                "Simulated H100",
                "sm_90",
                f"GPU-f{slot:02x}c0de0-1111-2222-3333-{UUID_ENDING}",
            )
        else:
            model, arch, uuid = "Simulated MI300X", "gfx942", f"GPU-f{slot:02x}c0de011112222"
        defaults = {"model": model, "arch": arch, "uuid": uuid, "pci": f"0000:{0x1B + 0x10 * slot:02x}:00.0"}
        defaults["serial"] = f"16500000000{slot:02}"
        return dataclasses.replace(
            gpu, **{key: getattr(gpu, key) or value for key, value in defaults.items()}
        )

    def libraries(self):
        found = [build.driver(self.accelerator, self._kernel_source)] if self._has_driver else []
        if self.accelerator == "cuda":
            return found + ([build.nvml()] if self._has_nvml else [])
        return found + ([build.hiprtc()] if self._settings["compiler"] != "missing" else [])

    def description(self):
        devices = [each for gpu in self.gpus for each in sysfs.partitions_of(gpu)]
        settings = {**self._settings, "gpus": len(devices)}
        for slot, gpu in enumerate(devices):
            values = {
                key: value for key, value in dataclasses.asdict(gpu).items() if key not in _ONLY_IN_SYSFS
            }
            values.update({f"nvml_errors.{key}": code for key, code in values.pop("nvml_errors").items()})
            values["clock_reasons"] = ",".join(map(str, gpu.clock_reasons))
            values["processes"] = ",".join(":".join(map(str, process)) for process in gpu.processes)
            # What is absent reads as 0, and a variable holds only 128 kB.
            kept = {key: value for key, value in values.items() if value not in (None, 0) or key in _OPTIONAL}
            settings.update({f"{slot}.{key}": value for key, value in kept.items() if value is not None})
        return ";".join(
            f"{key}={+value if isinstance(value, bool) else value}" for key, value in settings.items()
        )

    def env(self):
        """The variables to add to a process's environment."""
        path = [str(build.folder_of(self.libraries())), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        return {"LD_LIBRARY_PATH": os.pathsep.join(path), "GPU_SIM": self.description()}

    def write_sysfs(self, root):
        """Write what amdgpu would show of these GPUs under `root`, which stands for /sys. Returns `root`."""
        for slot, gpu in enumerate(self.gpus):
            sysfs.write_gpu(root, slot, gpu)
        sysfs.write_kfd(root / "class/kfd/kfd", self.gpus)
        return root

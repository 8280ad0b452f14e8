"""GPUs that have stopped working, or whose driver says so."""

from collections.abc import Iterator

from gpu_validate.judge import layers
from gpu_validate.judge.causes.dependents import behind, burn_passed_elsewhere, joined, outage, takes_part
from gpu_validate.judge.causes.hardware.sick import (
    beyond_the_checks,
    by_gpu,
    missing_gpus,
    reset_command,
    sick,
)
from gpu_validate.judge.causes.rule import Finding, cause, headline
from gpu_validate.judge.gpus import gpu_named, usable_addresses
from gpu_validate.judge.knowledge.kernel_messages import signs_of
from gpu_validate.judge.knowledge.nvml_codes import worded
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.words import count
from gpu_validate_suites.contract.drivers import STICKY, STICKY_IN_WORDS, Code, NvmlCode
from gpu_validate_suites.contract.facts.monitor import FELL_OFF_THE_BUS, Event

_OFF_THE_BUS = "has fallen off the bus"


@cause(
    "gpu-lost",
    "machine",
    remedy="Power the machine off and on. If it recurs, check the GPU's power cables, seating and cooling.",
    tell="`nvidia-smi` says `GPU is lost` or `Unknown Error` for it, and `lspci` may show `rev ff`.",
    signs=[
        *signs_of("gpu-lost"),
        r"GPU is lost",
        r"Unable to determine the device handle for GPU",
        r"GPU_IS_LOST|NVMLError_GpuIsLost|Unable to change power state from D3\w+ to D0",
    ],
)
def gpu_lost(seen: Situation) -> Iterator[Finding]:
    """A GPU has dropped off the PCI bus. A warning if it is not one of the target's, or works again."""
    yield from sick(seen, "gpu-lost", _OFF_THE_BUS)
    if (logged := _logged_as_lost(seen)) and (failures := missing_gpus(seen)):
        names = ", ".join(each["pci"] for each in logged)
        evidence = [*(each["text"] for each in logged), failures[0].message]
        yield Finding(f"GPU {names} {_OFF_THE_BUS}", joined(failures, seen.failures("monitor")), evidence)
        return
    yield from beyond_the_checks(seen, "gpu-lost", _OFF_THE_BUS)
    down, error = outage(seen, "cuda"), seen.monitor.get("error")
    if down and down.code == Code.UNKNOWN and error and error["code"] == NvmlCode.UNKNOWN:
        summary = "neither CUDA nor NVML gets an answer, as when a GPU has fallen off the bus"
        yield Finding(summary, down.failures, [down.message, worded(error)])


def _logged_as_lost(seen: Situation) -> list[Event]:
    """Of the target's own GPUs, those that the kernel saw go and that have not come back."""
    answering = {gpu.get("pci") for gpu in layers.in_nvml(seen) if not gpu["errors"]}
    answering.update(usable_addresses(seen))
    granted = [gpu["pci"] for gpu in layers.in_nvidia_module(seen)]
    granted += [gpu["pci"] for gpu in layers.in_kfd(seen)]
    return [
        event
        for event in seen.monitor.get("kernel_log") or ()
        if event["xid"] == FELL_OFF_THE_BUS
        and event["pci"] not in answering
        and (event["pci"] in granted or not layers.is_confined(seen))
    ]


@cause(
    "insufficient-power",
    "machine",
    remedy="Power the machine off, and connect every power cable of the GPU firmly.",
    signs=[
        *signs_of("insufficient-power"),
        r"NVML_ERROR_INSUFFICIENT_POWER|(?i:insufficient external power)",
    ],
)
def insufficient_power(seen: Situation) -> Iterator[Finding]:
    """A power cable of the GPU is loose or missing. A warning if only an earlier Xid 54 says so."""
    for find in (sick, beyond_the_checks):
        yield from find(seen, "insufficient-power", "lacks a power cable")


@cause(
    "gpu-needs-reset",
    "machine",
    remedy="Reset the GPU, or reboot. `sudo dmesg | grep Xid` says what led to it.",
    tell="`nvidia-smi -q` shows a `GPU Recovery Action` other than None, or `GPU requires reset`.",
    signs=[r"GPU requires reset|NVML_ERROR_RESET_REQUIRED", r"GPU Recovery Action\s*: (Reset|Reboot|Drain)"],
)
def gpu_needs_reset(seen: Situation) -> Iterator[Finding]:
    """The driver says that the GPU must be reset before it is used again."""
    fix = "{reset}  # `sudo dmesg | grep Xid` says what led to it; reboot if a reset is refused"
    for find in (sick, beyond_the_checks):
        yield from find(seen, "gpu-needs-reset", "needs a reset", fix)


@cause(
    "xid-logged",
    "machine",
    remedy=(
        "Reset the GPU, or reboot. If it recurs, send the kernel's log to the vendor: for NVIDIA, the output "
        "of nvidia-bug-report.sh."
    ),
    tell="Xids 13, 31, 43 and 45, and amdgpu's page faults, come from a program's bugs, and are not this.",
    signs=[*signs_of("xid-logged"), r"Timeout waiting for RPC from GSP"],
)
def xid_logged(seen: Situation) -> Iterator[Finding]:
    """The driver logged an error of the GPU, its firmware, an NVLink or an NVSwitch: an Xid, an SXid, or one
    of amdgpu's messages. A warning if that was before the run, or if the hardware went on working."""
    yield from sick(seen, "xid-logged", "logged a hardware error during the run")
    fix = "Reboot the machine. If it recurs, send the output of nvidia-bug-report.sh to the vendor."
    if failures := [each for each in seen.failures("xid-logged") if not each.device]:
        across = [each for each in seen.failures() if len(each.gpus) > 1 or takes_part(each, ())]
        yield Finding(
            "an NVSwitch failed during the run", joined(failures, across), [failures[0].message], fix
        )
    elif (notes := [each.message for each in seen.notes("xid-logged") if not each.device]) and not any(
        each["name"] == "health.peer_links" and each.get("status") == "failed"
        for each in seen.results.values()
    ):
        yield Finding("an NVSwitch has logged an error", (), notes, fix)


@cause(
    "inforom-corrupt",
    "machine",
    remedy="Ask the vendor to write the InfoROM again, or to replace the GPU.",
    signs=[r"(?i)infoROM is corrupted|CORRUPTED_INFOROM"],
)
def inforom_corrupt(seen: Situation) -> Iterator[Finding]:
    """The GPU's own record of its errors and repairs is damaged, so bad memory may be back in use."""
    yield from sick(seen, "inforom-corrupt", "has a corrupt InfoROM", breaks=False)
    yield from beyond_the_checks(seen, "inforom-corrupt", "has a corrupt InfoROM")


@cause(
    "monitor-error",
    "machine",
    remedy=(
        "See what `sudo dmesg` and `nvidia-smi -q` or `amd-smi metric` say, and reboot. For an interrupt "
        "error that recurs, update the machine's firmware and try another slot."
    ),
    signs=[r"NVML_ERROR_IRQ_ISSUE|NVRM: .*interrupts? (is|are) not (being received|working)"],
)
def monitor_error(seen: Situation) -> Iterator[Finding]:
    """NVML or amdgpu gave an error in place of a reading, so the GPU's health is not known. A warning,
    unless it says that the GPU's interrupts fail."""
    if notes := seen.notes("monitor-error"):
        said = [f"{gpu_named(seen, each.device).label or 'NVML'}: {each.message}" for each in notes]
        yield Finding(f"{seen.monitor['source']} gave errors, so not all of the health is known", (), said)
    for label, own in by_gpu(seen, seen.failures("monitor-error")):
        failures = joined(own, behind(seen, [each.device or "" for each in own]))
        yield Finding(f"{label} has a fault in its interrupts", failures, [own[0].message])
    yield from beyond_the_checks(seen, "monitor-error", "has a fault in its interrupts")


@cause(
    "gpu-fault",
    "machine",
    remedy="Reset the GPU, or reboot, and test again. If it recurs, replace the GPU.",
    tell="`sudo dmesg` shows an Xid or a message of amdgpu from that moment.",
    signs=[r"CUDA_ERROR_CONTAINED|Invalid access of peer GPU memory over nvlink or a hardware error"],
)
def gpu_fault(seen: Situation) -> Iterator[Finding]:
    """A GPU stopped one of the built-in kernels with an exception, or a burn-in that its siblings passed, or
    it refused a context though nothing holds it."""
    faults = [each for each in seen.errors() if _is_the_gpus_fault(seen, each)]
    named = [name for each in faults for name in each.gpus]
    alone = {each.gpus[0] for each in faults if len(each.gpus) == 1}
    # A GPU that fails by itself accounts for its pairs. Of another pair, take the one that fails most.
    for fault in sorted(faults, key=lambda each: len(each.gpus) or 3):
        if fault not in seen.unexplained:
            continue
        if not fault.gpus:
            summary = "a GPU faulted while all were under load, and none did by itself"
            fix = "`sudo dmesg` may name it. Check the power supplies, and run a longer burn-in."
            yield Finding(summary, [fault], [headline(fault)], fix)
            continue
        gpu = gpu_named(seen, max(fault.gpus, key=named.count))
        refuses = fault.data.get("code") == Code.DEVICE_UNAVAILABLE
        what = "refuses every process, and nothing is seen to hold it" if refuses else "faults under a kernel"
        fix = f"{reset_command(seen, gpu.pci)}  # or reboot; if it recurs, replace the GPU"
        if 1 < len(alone) == len(seen.gpus):
            summary = f"each of the {count(len(alone), 'GPU')} {what}"
            fix = "Reboot, then reinstall the driver. If other programs work, report a bug in gpu-validate."
            yield Finding(summary, joined([fault], behind(seen, alone)), [headline(fault)], fix)
        else:
            failures = joined([fault], behind(seen, [gpu.name]))
            yield Finding(f"{gpu.label} {what}", failures, [headline(fault), gpu.identity], fix)


def _is_the_gpus_fault(seen: Situation, failure: Failure) -> bool:
    if failure.backend == "native":
        return failure.data.get("code") in (*STICKY, Code.DEVICE_UNAVAILABLE)
    return bool(failure.search(STICKY_IN_WORDS)) and burn_passed_elsewhere(seen, failure)

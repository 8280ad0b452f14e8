"""What the rules about faulty GPUs share: a finding for each GPU, with the means to reset or return it."""

from collections.abc import Iterator, Sequence

from gpu_validate.judge import layers
from gpu_validate.judge.causes.dependents import behind, joined, outage
from gpu_validate.judge.causes.rule import Finding, grouped, headline
from gpu_validate.judge.gpus import Gpu, computes, gpu_named, usable
from gpu_validate.judge.inspections import health
from gpu_validate.judge.inspections.health import log
from gpu_validate.judge.inspections.health.readiness import recovery_needed
from gpu_validate.judge.knowledge.kernel_messages import REBOOT
from gpu_validate.judge.knowledge.nvml_codes import FAULTS, fault_among, worded
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate_suites.contract.facts.monitor import GpuReadings
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.kinds import Kind


def by_gpu(seen: Situation, failures: Sequence[Failure]) -> Iterator[tuple[str, list[Failure]]]:
    """A label for each physical GPU, with its failures and those of its partitions."""
    addresses = {name: gpu.pci for name, gpu in usable(seen).items()}
    for own in grouped(failures, lambda each: addresses.get(each.device or "") or each.device).values():
        yield gpu_named(seen, own[0].device).label, own


def reset_command(seen: Situation, address: str | None) -> str:
    if not address:
        return "sudo reboot"
    if seen.accelerator == "rocm":
        return f"sudo amd-smi reset --gpureset --gpu {address}"
    return f"sudo nvidia-smi --gpu-reset -i {address}"


def sick(
    seen: Situation,
    kind: Kind,
    what: str,
    fix: str | None = None,
    *,
    errors: Sequence[Failure] = (),
    breaks: bool = True,
    leads_to: Sequence[Kind] = (),
) -> Iterator[Finding]:
    """A cause for each GPU that has this fault, and a warning for each that has only a sign of it.

    `{reset}` in the fix becomes a command. A fault that `breaks` a GPU explains all that failed on it, and
    any fault explains the others that it `leads_to` there.
    """
    notes = dict(by_gpu(seen, [each for each in seen.notes(kind) if not is_an_echo(seen, each)]))
    for label, own in by_gpu(seen, joined(seen.failures(kind), errors)):
        if own[0] not in seen.unexplained:
            continue  # it went with an earlier GPU's fault
        gpu, devices = gpu_named(seen, own[0].device), [each.device or "" for each in own]
        # The driver asks for a reset after most faults, and logs them too.
        others = seen.failures("gpu-needs-reset", "xid-logged", *leads_to)
        echoes = [each for each in others if each.device in devices or REBOOT in each.message]
        is_broken = breaks or any(each.kind == "ecc-uncorrectable" for each in echoes)
        failures = joined(own, echoes, behind(seen, devices) if is_broken else [])
        evidence = [
            *map(headline, [*own[:3], *notes.pop(label, []), *echoes]),
            logged(seen, gpu),
            gpu.identity,
        ]
        address = None if any(REBOOT in each.message for each in echoes) else gpu.pci
        yield Finding(
            f"{label} {what}", failures, evidence, fix and fix.format(reset=reset_command(seen, address))
        )
    for label, own in notes.items():
        gpu, earlier = gpu_named(seen, own[0].device), own[0].message.startswith(log.BEFORE)
        summary = f"{label} had a fault before this run, by the kernel log" if earlier else f"{label} {what}"
        evidence = [*(each.message for each in own[:3]), gpu.identity]
        yield Finding(summary, (), evidence, fix and fix.format(reset=reset_command(seen, gpu.pci)))


def logged(seen: Situation, gpu: Gpu) -> str | None:
    """What the kernel's log said of this GPU before the run, if that is a sign of anything."""
    result = seen.result(CheckId("health.kernel_log", gpu.name))
    return result["message"] if "kind" in result else None


def is_an_echo(seen: Situation, note: Failure) -> bool:
    """Whether this is only the log's word on a fault that has its cause already."""
    if note.name != "health.kernel_log":
        return False
    unexplained = {each.id for each in seen.unexplained}
    return any(
        each["id"] not in unexplained and (each["device"] == note.device or REBOOT in note.message)
        for each in seen.results.values()
        if each["suite"] == "health" and each.get("status") == "failed"
    )


def beyond_the_checks(seen: Situation, kind: Kind, what: str, fix: str | None = None) -> Iterator[Finding]:
    """The same for a GPU that no check of health covers, as when the compute driver no longer lists it."""
    gpus, error = usable(seen).values(), seen.monitor.get("error")
    checked = [gpu.before for gpu in gpus] if health.is_wanted(seen) else []
    for readings in (each for each in layers.in_nvml(seen) if each not in checked):
        devices = [gpu.name for gpu in gpus if gpu.before == readings]
        if said := _fault(readings, kind, computes=any(computes(seen, name) for name in devices)):
            failures = behind(seen, devices) if devices else missing_gpus(seen)
            evidence = [said, *(headline(each) for each in failures[:1])]
            command = reset_command(seen, None if said == REBOOT else readings.get("pci"))
            name = f"GPU {readings.get('pci', readings['index'])}"
            yield Finding(f"{name} {what}", failures, evidence, fix and fix.format(reset=command))
    if error and FAULTS.get(error["code"]) == kind and (by_nvml := seen.failures("monitor")):
        failures = joined(by_nvml, missing_gpus(seen), [each for each in seen.errors() if each.gpus])
        yield Finding(f"a GPU {what}", failures, [worded(error)], fix and fix.format(reset="sudo reboot"))


def missing_gpus(seen: Situation) -> list[Failure]:
    """The failures that follow from a GPU that the compute driver cannot start."""
    down = outage(seen)
    return down.failures if down and down.is_vague else seen.failures("gpu-count")


def _fault(gpu: GpuReadings, kind: Kind, *, computes: bool) -> str | None:
    if fault := fault_among(gpu["errors"], computes=computes):
        return worded(fault[1]) if fault[0] == kind else None
    needed = recovery_needed(gpu)
    return needed.message if needed and needed.kind == kind else None

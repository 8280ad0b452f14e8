"""The paths between GPUs."""

from collections.abc import Iterator

from gpu_validate.judge.causes.dependents import behind, joined, unmet
from gpu_validate.judge.causes.hardware.sick import by_gpu
from gpu_validate.judge.causes.rule import Finding, cause, headline
from gpu_validate.judge.gpus import gpu_named
from gpu_validate.judge.knowledge.kernel_messages import signs_of
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate_suites.contract.drivers import Code

_NVLINK_ERROR = r"uncorrectable NVLink error|NVLINK_UNCORRECTABLE"


@cause(
    "peer-link-degraded",
    "machine",
    remedy=(
        "Reboot, so that the links are trained again. If it recurs, reseat the GPU or its bridge, or have "
        "the board replaced."
    ),
    tell="`nvidia-smi nvlink -s`, `nvidia-smi nvlink -e` and Fabric in `nvidia-smi -q`; or `amd-smi xgmi`.",
    signs=[*signs_of("peer-link-degraded"), _NVLINK_ERROR],
)
def peer_link_degraded(seen: Situation) -> Iterator[Finding]:
    """A GPU has fewer NVLinks or XGMI links than its siblings or than `expect.nvlink`, a link has errors, or
    the NVSwitch fabric calls it unhealthy. A warning for errors that were corrected."""
    errors = [
        each
        for each in seen.errors()
        if each.data.get("code") == Code.NVLINK_UNCORRECTABLE or each.search(_NVLINK_ERROR)
    ]
    signs = unmet(seen, "peer-link-degraded")
    failures, notes = joined(signs, errors), seen.notes("peer-link-degraded")
    if not failures and not notes:
        return
    # A link has two ends, and a switch many, so all of them are one fault.
    gpus = dict(by_gpu(seen, [each for each in signs or errors or notes if each.device]))
    devices = [each.device or "" for own in gpus.values() for each in own]
    slow = [each for each in seen.failures("too-slow") if _crosses_a_link(each, devices)]
    summary = (
        f"the links of {', '.join(gpus)} to other GPUs are degraded"
        if gpus
        else headline((failures or notes)[0])
    )
    evidence = [f"{label}: {headline(own[0])}" for label, own in gpus.items()]
    evidence += [
        headline(each) for each in [*failures, *slow[:1]] if gpus and each not in errors and not each.device
    ]
    identities = [gpu_named(seen, own[0].device).identity for own in gpus.values()]
    # The log tells of the same fault from both ends: as an Xid, and as an SXid.
    lines = [each for each in [*seen.failures("xid-logged"), *seen.notes("xid-logged")] if failures]
    lines = [each for each in lines if each.device in (None, *devices)]
    echoes = [each for each in lines if each in seen.unexplained]
    broken = behind(seen, devices) if errors or echoes else []
    evidence += [each.message for each in lines]
    yield Finding(summary, joined(failures, slow, echoes, broken), [*evidence, *identities])


def _crosses_a_link(slow: Failure, devices: list[str]) -> bool:
    between_gpus = slow.data.get("check", slow.name).startswith(("bandwidth.peer", "collectives."))
    return between_gpus and (not slow.gpus or not devices or not set(slow.gpus).isdisjoint(devices))


@cause(
    "peer-copy-corrupt",
    "machine",
    remedy=(
        "Boot with `iommu=pt` on the kernel's command line, or turn PCIe ACS off in the firmware. "
        "Until then, "
        "NCCL_P2P_DISABLE=1 keeps collectives off that path."
    ),
    tell=(
        "`sudo lspci -vvv | grep ACSCtl` shows `SrcValid+`, or /proc/cmdline has an IOMMU on without "
        "`iommu=pt`."
    ),
    signs=[
        r"AMD-Vi: Event logged \[IO_PAGE_FAULT",
        r"DMAR: \[DMA (Read|Write).*fault",
        r"peer access is not supported between these two devices",
    ],
)
def peer_copy_corrupt(seen: Situation) -> Iterator[Finding]:
    """Copies to and from the host are right, and copies between GPUs are not."""
    wrong_alone = {
        each.device for each in seen.failures() if each.backend == "native" and len(each.gpus) == 1
    }
    pairs = [
        each
        for each in seen.failures("mismatch")
        if len(each.gpus) == 2 and wrong_alone.isdisjoint(each.gpus)
    ]
    # Where the bare driver copies well, a framework's wrong copy is its own.
    if native := [each for each in pairs if each.backend == "native"]:
        devices = sorted({name for each in native for name in each.gpus})
        common = [name for name in devices if all(name in each.gpus for each in native)]
        where = (
            f"to or from {gpu_named(seen, common[0]).label}"
            if len(common) == 1
            else f"between {', '.join(devices)}"
        )
        on_all = [each for each in behind(seen, devices) if not each.device]
        evidence = [f"{each.id}: {headline(each)}" for each in native[:3]]
        yield Finding(f"direct copies {where} arrive corrupt", joined(native, pairs, on_all), evidence)

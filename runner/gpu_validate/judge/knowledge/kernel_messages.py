"""What the GPU drivers' messages in the kernel's log mean. Runs and `explain` both read these tables.

Xids follow NVIDIA's catalogue of October 2025, SXids its Fabric Manager guide, and the rest amdgpu's source.
Left out are what a program's bug gives (Xid 13, 31, 43, 45, a page fault) and what the vendor calls harmless.
"""

import re
from typing import Literal, NamedTuple

from gpu_validate_suites.contract.kinds import Kind

# `fault`: fails if it is logged during the run, and warns if before, since a reset may have cured it.
# `lasting`: no reset cures it, so a data-centre GPU fails either way. `notice`: warns either way.
Gravity = Literal["lasting", "fault", "notice"]


class Message(NamedTuple):
    pattern: str
    meaning: str
    kind: Kind = "xid-logged"
    gravity: Gravity = "fault"


def _xid(numbers: str, meaning: str, kind: Kind = "xid-logged", gravity: Gravity = "fault") -> Message:
    return Message(rf"NVRM: Xid \([^)]*\): {numbers}\b", meaning, kind, gravity)


REBOOT = "the driver asks for a reboot"  # on every GPU, whichever had the fault
_NVLINK_5 = "1(4[4-9]|50)"
XIDS = (
    _xid("79", "the GPU has fallen off the bus", "gpu-lost"),
    _xid("64", "bad memory could not be taken out of use", "row-remap-failed", "lasting"),
    _xid("(48|171)", "an uncorrectable error in the GPU's memory", "ecc-uncorrectable"),
    _xid("172", "an uncorrectable error in the GPU's SRAM", "ecc-uncorrectable"),
    _xid("94", "a memory error that ended one program", "ecc-uncorrectable"),
    _xid("95", "a memory error that reached every program", "ecc-uncorrectable"),
    _xid("140", "a memory error that the driver could not recover from", "ecc-uncorrectable"),
    _xid("63", "bad memory was marked for repair", "row-remap-pending"),
    _xid("160", "a memory channel was marked for repair", "row-remap-pending"),
    _xid("54", "a power cable is not connected", "insufficient-power"),
    _xid("46", "the GPU stopped working on its queue"),
    _xid("(62|169)", "a microcontroller of the GPU halted"),
    _xid("74", "an NVLink failed"),
    _xid("92", "corrected memory errors come too often"),
    _xid("110", "the GPU's security check tripped"),
    _xid("119", "the GPU's firmware did not answer"),
    _xid("120", "the GPU's firmware failed"),
    _xid("136", "an NVLink could not be trained"),
    _xid("143", "the GPU did not initialize"),
    _xid(f"{_NVLINK_5},.* Fatal", "an NVLink failed"),
    _xid("151", "the keys of confidential computing could not be rotated"),
    _xid("155", "software took an NVLink down"),
    _xid("156", "a part of the GPU was retired, which takes a reset"),
    _xid("158", "the GPU timed out beyond recovery"),
    _xid("(159|173)", "the link between the GPU and its processor failed"),
    _xid("167", "a PCIe transaction timed out beyond recovery"),
    _xid("175", "the GPU's memory system failed"),
    _xid("154,.* to 0x2", REBOOT),
    _xid("154,.* to 0x[14]", "the driver asks for a reset"),
    _xid("154,.* to 0x[35-9]", "the driver asks that traffic between GPUs be stopped", gravity="notice"),
    _xid("109", "a context switch timed out, which a program can cause too", gravity="notice"),
    _xid(f"{_NVLINK_5},.* Non-?fatal", "an NVLink had an error, and went on", gravity="notice"),
    _xid("(157|161)", "a faulty part of the GPU has no spare left", gravity="notice"),
    _xid("(164|165)", "the circuit that smooths the GPU's power is worn", gravity="notice"),
    _xid("(166|170)", "an encrypted NVLink had an error", gravity="notice"),
    _xid("168", "errors have cost the GPU some of its memory", gravity="notice"),
    _xid("176", "the PCIe link has too many corrected errors", gravity="notice"),
    _xid(r"(17[7-9]|1[89]\d|2\d\d)", "an Xid that is newer than this release", gravity="notice"),
)

# Single bits that ECC corrected, the end of a thermal event, and one that the guide says to ignore.
_HARMLESS = "10005|11012|1102[123]|1202[13]|15008|15011|190(49|5[579]|6[258]|71)|22013|2400[123]"
_SXID = rf"SXid \([^)]*\): (?!{_HARMLESS})\d+, "
SXIDS = (
    Message(_SXID + "(Fatal|SOE|TSENSE OVERT)", "an NVSwitch or one of its ports failed"),
    Message(r"SXid \([^)]*\): (11004|12028), Non-fatal", "an NVSwitch has stalled the traffic on a link"),
    Message(_SXID + "(?!Severity|Data)", "an NVSwitch had an error, and went on", gravity="notice"),
)

_SOME = r"\b[1-9]\d* (new )?"  # totals are printed even when they are 0
AMDGPU = (
    Message(r"device lost from bus", "the GPU has fallen off the bus", "gpu-lost"),
    Message(
        r"Saved bad pages.* reaches threshold|RAS records:\d+ exceed threshold",
        "more memory has gone bad than the GPU may retire",
        "row-remap-failed",
        "lasting",
    ),
    Message(
        _SOME + r"uncorrectable hardware errors .*in xgmi_wafl block",
        "an uncorrectable error on an XGMI link",
        "peer-link-degraded",
    ),
    Message(
        _SOME + r"uncorrectable hardware errors (?!.*xgmi)", "an uncorrectable error", "ecc-uncorrectable"
    ),
    Message(r"poison is consumed|RAS poison consumption", "a program read bad memory", "ecc-uncorrectable"),
    Message(r"ERREVENT_ATHUB_INTERRUPT", "a fatal error on this GPU, or on one that XGMI joins it to"),
    Message(
        r"GPU Recovery Failed|ASIC reset failed|GPU reset(\(\d+\) failed| end with ret = -)",
        "a reset of the GPU failed",
    ),
    Message(r"GPU reset begin!(?!\. Source: [13456])", "the driver had to reset the GPU"),
    Message(r"GPU over temperature range|due to GPU [SH]W CTF", "the GPU overheated", "thermal-throttle"),
    Message(r"GPU reset begin!\. Source: [1346]", "a job hung, and the GPU was reset", gravity="notice"),
    Message(r"SMU: (I'm not done with|No response)", "the GPU's firmware did not answer", gravity="notice"),
    Message(_SOME + "deferred hardware errors", "memory went bad while unused", "memory-worn", "notice"),
    Message(r"RAS records:\d+ exceeds 90% of", "few more pages can be retired", "memory-worn", "notice"),
)

MESSAGES = (XIDS[0], Message("fallen off the bus", XIDS[0].meaning, "gpu-lost"), *XIDS[1:], *SXIDS, *AMDGPU)


def meaning_of(line: str) -> Message | None:
    """The first entry that fits. Within each table, the gravest come first."""
    text = " ".join(line.split())
    return next((each for each in MESSAGES if re.search(each.pattern, text)), None)


def signs_of(kind: Kind) -> list[str]:
    return [each.pattern for each in MESSAGES if each.kind == kind]

"""Each line of the kernel's log means the same to a run and to `explain`."""

import pytest

from gpu_validate.judge.explain import suggest
from gpu_validate.judge.knowledge.kernel_messages import MESSAGES, meaning_of
from gpu_validate_suites.probes.gpu import kernel_log


def xid(number, text="Ch 00000008"):
    return f"NVRM: Xid (PCI:0000:2b:00): {number}, pid=77, name=python, {text}"


def sxid(text):
    return f"nvidia-nvswitch3: SXid (PCI:0000:05:00.0): {text}"


def amdgpu(text):
    return f"amdgpu 0000:83:00.0: amdgpu: {text}"


def recovery(old, new):
    return xid(154, f"GPU recovery action changed from {old} to {new}")


FAULTS = {
    "gpu-lost": [
        xid(79),
        "NVRM: GPU 0000:2b:00.0: GPU has fallen off the bus.",
        amdgpu("device lost from bus!"),
    ],
    "ecc-uncorrectable": [
        *map(xid, (48, 94, 95, 140, 171, 172)),
        "NVRM: Xid (PCI:0000:01:00 GPU-I:05): 94, pid=7194, Contained: CE User Channel (0x9). RST: No",
        amdgpu("5 uncorrectable hardware errors detected in umc block"),
        amdgpu("{3}socket: 0, die: 1, 10 new uncorrectable hardware errors detected in gfx block"),
        amdgpu("poison is consumed by client 10, kick off gpu reset flow"),
    ],
    "row-remap-failed": [xid(64), amdgpu("Saved bad pages 129 reaches threshold value 128")],
    "row-remap-pending": [xid(63), xid(160)],
    "insufficient-power": [xid(54)],
    "peer-link-degraded": [amdgpu("2 uncorrectable hardware errors detected in xgmi_wafl block")],
    "thermal-throttle": [amdgpu("ERROR: GPU over temperature range(SW CTF) detected!")],
    "xid-logged": [
        *map(xid, (46, 62, 74, 92, 110, 119, 120, 136, 143, 151, 155, 156, 158, 159, 167, 175)),
        *(xid(number, "NETIR_LINK_EVT  Fatal   XC0 i0 Link 00") for number in range(144, 151)),
        recovery("0x0 (None)", "0x2 (Node Reboot Required)"),
        sxid("20034, Fatal, Link 30 LTSSM Fault Up"),
        sxid("12028, Non-fatal, Link 32 egress non-posted PRIV error (First)"),
        sxid("26006, SOE HALTED"),
        amdgpu("GPU reset begin!"),
        amdgpu("GPU reset begin!. Source:  2"),
        recovery("0x0 (None)", "0x1 (GPU Reset Required)"),
        amdgpu("GPU reset end with ret = -19"),
        amdgpu("GPU Recovery Failed: -19"),
        amdgpu("uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"),
    ],
}
NOTICES = {
    "xid-logged": [
        *map(xid, (109, 157, 164, 166, 168, 176, 190)),
        xid(145, "RLW_RXPIPE Nonfatal XC0 i0 Link 13"),
        recovery("0x0 (None)", "0x3 (Drain P2P)"),
        sxid("20001, Non-fatal, Link 02 TX Replay Error"),
        amdgpu("GPU reset begin!. Source:  1"),
        amdgpu("SMU: No response msg_reg: 1a resp_reg: 0"),
    ],
    "memory-worn": [
        amdgpu("0 uncorrectable hardware errors and 2 deferred hardware errors detected in UMC block"),
        amdgpu("RAS records:120 exceeds 90% of threshold:128"),
    ],
}
HARMLESS = [
    *map(xid, (8, 13, 31, 43, 121, 137)),
    xid(45, "Ch 00000001 caused by previous Xid 149"),
    recovery("0x1 (GPU Reset Required)", "0x0 (None)"),
    sxid("11012, Non-fatal, Link 03 Single bit ECC errors"),
    sxid("20034, Severity 1 Engine instance 60 Sub-engine instance 00"),
    amdgpu("socket: 3, die: 2, 0 uncorrectable hardware errors detected in total in umc block"),
    amdgpu("12 correctable hardware errors detected in umc block"),
    amdgpu("GPU reset begin!. Source:  5"),
    amdgpu("[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32769)"),
    amdgpu("SMU is initialized successfully!"),
]
CASES = [
    (line, kind, table is NOTICES)
    for table in (FAULTS, NOTICES)
    for kind, lines in table.items()
    for line in lines
]


def in_a_run(line):
    event = kernel_log._event(f"4,7,1000,-;{line}")
    return event and meaning_of(event["text"])


@pytest.mark.parametrize(("line", "kind", "only_warns"), CASES)
def test_a_line_that_tells_of_the_hardware(line, kind, only_warns):
    message = in_a_run(line)
    assert (message.kind, message.gravity == "notice") == (kind, only_warns)
    assert suggest(f"[ 81.2] {line}\n")[0].rule.id == kind


@pytest.mark.parametrize("line", HARMLESS)
def test_a_line_that_does_not(line):
    assert not in_a_run(line)
    assert {each.rule.side for each in suggest(line)} <= {"image"}


def test_every_entry_has_an_example():
    assert set(MESSAGES) - {in_a_run(line) for line, _, _ in CASES} == set()

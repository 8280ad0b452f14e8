"""What the GPU drivers have written to the kernel's log, where this process may read it."""

from __future__ import annotations

import os
import re
from typing import Iterator

from gpu_validate_suites.contract.facts.monitor import FELL_OFF_THE_BUS, Event

_ADDRESS = r"([0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?{_ADDRESS}[^)]*\): (\d+)")
_SXID = re.compile(rf"SXid \((?:PCI:)?{_ADDRESS}[^)]*\): \d+, (?!Severity |Data )")
# The same event as Xid 79. NVIDIA spreads one form of it over several lines of one record.
_LOST = re.compile(rf"(?:NVRM:|amdgpu) .*?{_ADDRESS}.*(?:fallen off the bus|device lost from bus)")
# amdgpu has no numbers. These are the subjects of the messages that the judge knows.
_AMDGPU = re.compile(
    rf"amdgpu {_ADDRESS}.*(?i:hardware error|poison|reset|recovery failed|threshold|SMU: |CTF|throttl)"
)
RECOVERY_ACTION = 154  # its Xid
MOST_EVENTS = 500


def events() -> list[Event] | None:
    """The latest of each kind of message on each device, or None if the log cannot be read."""
    latest: dict[tuple[str, int | None, object], Event] = {}
    try:
        for line in _lines():
            if event := _event(line):
                if event["xid"] == RECOVERY_ACTION and " to 0x0 " in event["text"]:  # no longer needed
                    withdrawn = (event["pci"], RECOVERY_ACTION)
                    latest = {key: each for key, each in latest.items() if key[:2] != withdrawn}
                latest[event["pci"], event["xid"], _gist(event["text"])] = event
    except OSError:
        return None
    return sorted(latest.values(), key=lambda event: event["sequence"])[-MOST_EVENTS:]


def _event(line: str) -> Event | None:
    header = re.match(r"\d+,(\d+),[^;]*;(.*)", line)
    match = header and next(filter(None, (each.search(line) for each in (_XID, _SXID, _LOST, _AMDGPU))), None)
    if not header or not match:
        return None
    xid = int(match[2]) if match.re is _XID else FELL_OFF_THE_BUS if match.re is _LOST else None
    # The process may be another user's.
    text = re.sub(r"(pid|name)=[^,]*, |(?i:\b(for|by|in) process\b.*)", "", header[2].replace("\\x0a", " "))
    return {"pci": f"{match[1].lower()}.0", "xid": xid, "sequence": int(header[1]), "text": text[:200]}


def _gist(text: str) -> object:
    """What a later message must share with an earlier one to replace it, so that it hides no graver one."""
    if "Xid" in text:
        return tuple(re.findall(r"SXid [^,]*| Fatal| to 0x\d", text))
    return re.sub(r"0x\w+|(?<!Source: )[1-9]\d*", "N", " ".join(text.split()))  # a count of 0 stays apart


def _lines() -> Iterator[str]:
    with open("/dev/kmsg", "rb", buffering=0) as log:
        os.set_blocking(log.fileno(), False)
        rest = b""
        while True:
            try:
                chunk = log.read(1 << 16)
            except BrokenPipeError:  # the record was overwritten meanwhile; the next read goes on
                continue
            if not chunk:
                return
            *lines, rest = (rest + chunk).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)

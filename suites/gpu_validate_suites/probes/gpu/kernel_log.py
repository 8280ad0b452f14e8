"""What the GPU drivers have written to the kernel's log, where this process may read it."""

from __future__ import annotations

import os
import re
from typing import Iterator

from gpu_validate_suites.contract.facts.monitor import FELL_OFF_THE_BUS, Event

_ADDRESS = r"([0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?{_ADDRESS}[^)]*\): (\d+)")
# The same event with no number. NVIDIA spreads one form of it over several lines of one record.
_LOST = re.compile(rf"(?:NVRM:|amdgpu) .*?{_ADDRESS}.*(?:fallen off the bus|device lost from bus)")


def events() -> list[Event] | None:
    """The latest of each Xid on each GPU, or None if the log cannot be read."""
    latest: dict[tuple[str, int], Event] = {}
    try:
        for line in _lines():
            header = re.match(r"\d+,(\d+),[^;]*;(.*)", line)
            match = header and (_XID.search(line) or _LOST.search(line))
            if header and match:
                pci, xid = f"{match[1].lower()}.0", int(match[2]) if match.re is _XID else FELL_OFF_THE_BUS
                # The process may be another user's.
                text = re.sub(r"(pid|name)=[^,]*, ", "", header[2].replace("\\x0a", " "))[:200]
                latest[pci, xid] = {"pci": pci, "xid": xid, "sequence": int(header[1]), "text": text}
    except OSError:
        return None
    return list(latest.values())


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

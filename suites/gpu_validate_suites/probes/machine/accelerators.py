"""Accelerators that are only listed. Their own libraries would claim them, so the bus is read."""

from __future__ import annotations

import collections

from gpu_validate_suites.probes.files import entries, read
from gpu_validate_suites.probes.machine.pci import PCI_DEVICES

_BY_VENDOR = {"0x1da3": "hpu", "0x1d95": "ipu", "0xcabc": "mlu"}
_GOOGLE = "0x1ae0"
# Google makes NICs and disks too.
_TPUS = ("0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076")


def listed_only() -> dict[str, int]:
    counts: collections.Counter[str] = collections.Counter()
    for address in entries(PCI_DEVICES):
        vendor = read(f"{PCI_DEVICES}/{address}/vendor")
        if vendor in _BY_VENDOR:
            counts[_BY_VENDOR[vendor]] += 1
        elif vendor == _GOOGLE and read(f"{PCI_DEVICES}/{address}/device") in _TPUS:
            counts["tpu"] += 1
    return dict(counts)

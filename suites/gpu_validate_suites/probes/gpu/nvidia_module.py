"""NVIDIA's kernel module: whether it is loaded, which GPUs it has taken, and what may keep it out."""

from __future__ import annotations

import os
import re

from gpu_validate_suites.contract.facts.machine import ModuleFacts, ModuleGpu
from gpu_validate_suites.probes.files import entries, read

PROC = "/proc/driver/nvidia"
SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def describe() -> ModuleFacts:
    # Only the number: the rest of the line names whoever built the module.
    version = re.search(r"\s(\d{3,}\.\d+(?:\.\d+)?)(?:\s|$)", read(f"{PROC}/version").partition("\n")[0])
    if version:
        return {"version": version[1], "gpus": [_gpu(address) for address in entries(f"{PROC}/gpus")]}
    modules = read(f"/lib/modules/{os.uname().release}/modules.dep") if hasattr(os, "uname") else ""
    return {
        "installed": bool(re.search(r"/nvidia(-current)?(-open)?\.ko[.\w]*:", modules)),
        "secure_boot": read(SECURE_BOOT).endswith("\x01"),  # four bytes of attributes, then the value
    }


def _gpu(address: str) -> ModuleGpu:
    text = read(f"{PROC}/gpus/{address}/information")
    minor = re.search(r"^Device Minor:\s*(\d+)", text, re.MULTILINE)
    return {
        "pci": address.lower(),
        "node": f"/dev/nvidia{minor[1]}" if minor else None,
        "excluded": bool(re.search(r"^(GPU Excluded|Blacklisted):\s*Yes", text, re.MULTILINE)),
    }

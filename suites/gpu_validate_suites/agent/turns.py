"""Let one of our runs at a time use a GPU.

A turn is a socket in Linux's abstract namespace, named after the GPU. It needs no file, every user sees it,
and it ends with its process. Only one network namespace sees it, so where the runner is in another than its
agent, it takes the same turn in its own.
"""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import sys
from typing import Iterable, Mapping, Sequence

from gpu_validate_suites.contract.facts.monitor import GpuReadings
from gpu_validate_suites.probes.files import read


class Turn:
    def __init__(self, gpus: Iterable[str]) -> None:
        self._missing = sorted(set(gpus))  # in one order everywhere, so that no two runs wait for each other
        self._held: list[socket.socket] = []

    def take(self) -> bool:
        """Take as many of the GPUs as are free, without waiting. True once all are ours."""
        while self._missing and sys.platform == "linux":
            try:
                self._held.append(_bound(self._missing[0]))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    return False
                # A sandbox that forbids such sockets hides other runs from us too.
            del self._missing[0]
        return True

    def release(self) -> None:
        while self._held:
            self._held.pop().close()


def scope() -> str:
    """A name that is the same in all processes that see each other's turns."""
    with contextlib.suppress(OSError):
        return f"{_machine()} {os.readlink('/proc/self/ns/net')}"
    return _machine()


def names(gpus: Sequence[GpuReadings], accelerator: str, environ: Mapping[str, str]) -> list[str]:
    """A name for each GPU that the run may use. If the monitor lists none, one name stands for them all."""
    masks = [environ.get("CUDA_VISIBLE_DEVICES", "")]
    if accelerator == "rocm":
        masks = [environ.get("ROCR_VISIBLE_DEVICES", ""), environ.get("HIP_VISIBLE_DEVICES", masks[0])]
    for mask in filter(None, masks):
        entries = [entry.strip() for entry in mask.split(",")]
        if set(entries) <= {instance for gpu in gpus for instance in gpu.get("mig_instances", ())}:
            return entries
        gpus = _chosen(gpus, entries)
    found = [gpu.get("uuid") or f"{_machine()} {gpu.get('pci')}" for gpu in gpus]
    return found + [instance for gpu in gpus for instance in gpu.get("mig_instances", ())] or [_machine()]


def _chosen(gpus: Sequence[GpuReadings], entries: Sequence[str]) -> Sequence[GpuReadings]:
    """The GPUs that a mask names; all, if in doubt, since the driver orders unlike GPUs by speed."""
    alike = len({gpu.get("model") for gpu in gpus}) == 1
    chosen = []
    for entry in entries:
        by_uuid = [gpu for gpu in gpus if entry.startswith("GPU-") and gpu.get("uuid", "").startswith(entry)]
        by_index = [gpu for index, gpu in enumerate(gpus) if alike and entry == str(index)]
        if not by_uuid and not by_index:
            return gpus
        chosen += by_uuid + by_index
    return chosen


def _machine() -> str:
    return read("/proc/sys/kernel/random/boot_id")


def _bound(gpu: str) -> socket.socket:
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(f"\0gpu-validate {gpu}".encode()[:100])
    except OSError:
        holder.close()
        raise
    return holder

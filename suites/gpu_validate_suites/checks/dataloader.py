"""Batches of a real size cross from worker processes, through shared memory, to each device."""

from __future__ import annotations

import os
import sys

from gpu_validate_suites.backends.capabilities import Scatters
from gpu_validate_suites.backends.verify import expect_equal, expect_placed
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.outcomes import Failed


class NoSharedMemory(Failed):
    """/dev/shm has no room for the batches."""

    kind = "shm"


@check("torch-tensors", per="backend")
def worker_processes(backend: Scatters) -> None:
    """Two workers deliver ImageNet-sized batches, whole and in order. Tiny ones would fit any /dev/shm."""
    from gpu_validate_suites.backends.torch import loading

    _require_shared_memory(loading.SHARED_MEMORY)
    devices = backend.accelerators or [backend.host]
    delivered = 0
    for number, batch in enumerate(loading.batches(pinned=devices[0].name.startswith(("cuda", "rocm")))):
        device = devices[number % len(devices)]
        images = device.receive(batch)
        expect_placed(images, device, f"batch {number}")
        expect_equal(
            tuple(images.shape), (loading.BATCH_SIZE, *loading.IMAGE_SHAPE), f"shape of batch {number}"
        )
        wanted = [loading.brightness(delivered + index) for index in range(loading.BATCH_SIZE)]
        pixels = images.flatten(1)
        expect_equal(pixels.amin(1).tolist(), wanted, f"darkest pixels of batch {number}")
        expect_equal(pixels.amax(1).tolist(), wanted, f"brightest pixels of batch {number}")
        delivered += len(wanted)
    expect_equal(delivered, len(loading.Images()), "images delivered")


def _require_shared_memory(needed: int) -> None:
    """Fail unless the batches fit: filling /dev/shm would crash another job's loaders."""
    if sys.platform == "linux" and os.path.isdir("/dev/shm"):
        shm = os.statvfs("/dev/shm")
        free = shm.f_bavail * shm.f_frsize
        if shm.f_blocks - shm.f_bfree > needed // shm.f_frsize:
            needed *= 2  # another job is using it, and its use comes and goes
        if shm.f_blocks and free < needed:  # no blocks is no limit
            message = f"the batches need {needed >> 20} MiB of /dev/shm, and {free >> 20} are free"
            raise NoSharedMemory(message, in_use=shm.f_blocks * shm.f_frsize >= needed)

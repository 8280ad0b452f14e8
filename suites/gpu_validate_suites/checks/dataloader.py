"""Batches of a real size cross from worker processes, through shared memory, to each device."""

from __future__ import annotations

from gpu_validate_suites.backends.base import Backend
from gpu_validate_suites.registry import check
from gpu_validate_suites.verify import expect_equal, expect_placed


@check(backends=["torch"], per="backend")
def worker_processes(backend: Backend) -> None:
    """Two workers deliver ImageNet-sized batches, whole and in order. Tiny ones would fit any /dev/shm."""
    from gpu_validate_suites.backends.torch import loading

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

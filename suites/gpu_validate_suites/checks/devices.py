"""The proof that a device computes at all. The judge compares what each layer lists."""

from __future__ import annotations

from gpu_validate_suites.backends.arrays import FLOAT32, Array
from gpu_validate_suites.backends.base import Device
from gpu_validate_suites.backends.verify import expect_same_bits, fetch
from gpu_validate_suites.checks.kit.registry import check


@check()
def computes(device: Device) -> None:
    """A sum is computed on the device itself, and is exactly right."""
    left, right = (Array.seeded(FLOAT32, (257,), (side, device.name)) for side in ("left", "right"))
    wanted = Array.of_values(FLOAT32, left.shape, [a + b for a, b in zip(left.values(), right.values())])
    total = device.add(device.upload(left), device.upload(right))
    expect_same_bits(fetch(total, device, "the sum"), wanted, "float32 add")

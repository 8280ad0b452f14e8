"""Comparisons that say exactly what differs, and that a NaN never gets past."""

from __future__ import annotations

from typing import Sequence

from gpu_validate_suites.backends.arrays import Array
from gpu_validate_suites.backends.base import Device, Tensor
from gpu_validate_suites.contract.outcomes import Failed, Mismatch
from gpu_validate_suites.probes.libraries.loaded import flushes_subnormals


class Misplaced(Failed):
    """A tensor is not on the device that it was asked for on."""

    kind = "misplaced"


class FlushesToZero(Failed):
    kind = "flush-to-zero"


def expect_equal(got: object, wanted: object, what: str) -> None:
    if got != wanted:
        raise Mismatch(f"{what}: got {got}, wanted {wanted}")


def expect_placed(tensor: Tensor, device: Device, what: str) -> None:
    if not device.backend.is_tensor(tensor):
        raise Mismatch(f"{what}: got a {type(tensor).__name__}, wanted a tensor")
    place = device.backend.place_of(tensor)
    if place != device.name:
        raise Misplaced(f"{what} is on {place}, not on {device}")


def fetch(tensor: Tensor, device: Device, what: str) -> Array:
    """Download a tensor, having made sure that `device` is where it was."""
    expect_placed(tensor, device, what)
    return device.backend.download(tensor)


def expect_same_bits(got: Array, wanted: Array, what: str) -> None:
    expect_equal(got.dtype, wanted.dtype, f"type of {what}")
    expect_equal(got.shape, wanted.shape, f"shape of {what}")
    if got.data != wanted.data:
        index, bits = next(
            (i, pair) for i, pair in enumerate(zip(got.bits(), wanted.bits())) if len(set(pair)) > 1
        )
        raise Mismatch(f"{what}, index {index}: got bits {bits[0]:#x}, wanted {bits[1]:#x}", index=index)


def expect_close(got: Sequence[float], wanted: Sequence[float], tolerance: float, what: str) -> None:
    expect_equal(len(got), len(wanted), f"size of {what}")
    for index, (value, reference) in enumerate(zip(got, wanted)):
        if not abs(value - reference) <= tolerance:
            message = f"{what}, index {index}: got {value:.9g}, wanted {reference:.9g} within {tolerance:.2g}"
            raise Mismatch(message, index=index)


def expect_subnormals() -> None:
    if flushes_subnormals():
        raise FlushesToZero("2.2e-308 / 2 gave 0: subnormal numbers are flushed to zero on the main thread")

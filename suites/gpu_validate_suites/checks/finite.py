"""NaN and infinity are found wherever they are, and nothing else is taken for them."""

from __future__ import annotations

import functools
from typing import Iterator, Sequence

from gpu_validate_suites.backends.arrays import BFLOAT16, FLOAT16, FLOATS, Array, DType
from gpu_validate_suites.backends.base import Tensor
from gpu_validate_suites.backends.capabilities import PREDICATES, Predicate, Scans
from gpu_validate_suites.backends.verify import expect_equal, expect_placed
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.outcomes import Mismatch

SMALL_SIZES = (3, 1031)
LARGE_SIZE = 1_000_003


@check("scans", dtype=FLOATS)
def contains_nan(device: Scans, dtype: DType) -> None:
    """Every kind of NaN is found, and no infinity or finite value is taken for one."""
    _scan_everywhere(device, dtype, "contains_nan")


@check("scans", dtype=FLOATS)
def contains_inf(device: Scans, dtype: DType) -> None:
    """Both infinities are found, and no NaN or finite value is taken for one."""
    _scan_everywhere(device, dtype, "contains_inf")


@check("scans", dtype=FLOATS)
def is_finite(device: Scans, dtype: DType) -> None:
    """One NaN or infinity makes a buffer not finite; the largest values, subnormals and -0 do not."""
    _scan_everywhere(device, dtype, "is_finite")


@check("scans", dtype=FLOATS)
def without_wait(device: Scans, dtype: DType) -> None:
    """Scans queued behind their fills see them. The answers stay on the device until all are queued."""
    device.require(dtype)
    size = 65_537 if device is device.backend.host else LARGE_SIZE  # the CPU has no queue to outrun
    buffer = device.finite_values(size, dtype)
    queued = []
    for bits in (dtype.quiet_nan, dtype.infinity, dtype.infinity - 1):
        buffer = device.with_bits(buffer, size - 1, bits)
        queued += [(predicate, bits, device.scan(predicate, buffer)) for predicate in PREDICATES]
    for predicate, bits, scanned in queued:
        _expect_answer(device, scanned, predicate, dtype, bits, f"last of {size}, with no wait")


@check("scans", dtype=[FLOAT16, BFLOAT16])
def every_pattern(device: Scans, dtype: DType) -> None:
    """All 65,536 bit patterns are classified rightly."""
    device.require(dtype)
    buffer = device.upload(_all_patterns()._replace(dtype=dtype))
    expect_placed(buffer, device, "the buffer")
    # In order of magnitude: the finite values, infinity, then the NaNs. The negative half repeats it.
    runs = {0: dtype.infinity, dtype.infinity: 1, dtype.quiet_nan: dtype.sign - dtype.infinity - 1}
    for predicate in PREDICATES:
        wanted = (
            b"".join(bytes([_truth(predicate, dtype, bits)]) * length for bits, length in runs.items()) * 2
        )
        got = device.mask(predicate, buffer)
        expect_equal(len(got), len(wanted), f"number of answers of {predicate}")
        if got != wanted:
            bits = next(bits for bits in range(1 << 16) if got[bits] != wanted[bits])
            raise Mismatch(
                f"{predicate} of {dtype} bits {bits:#06x}: got {bool(got[bits])}, wanted {not got[bits]}"
            )


@check("torch-tensors", per="gpu", dtype=FLOATS)
def sees_native_fill(device: Scans, dtype: DType) -> None:
    """Our own kernel writes into the framework's tensor, and the framework finds what it wrote."""
    from gpu_validate_suites.backends.native import crosscheck

    crosscheck.our_fill_seen_by(device, dtype)


@check("torch-tensors", per="gpu", dtype=FLOATS)
def seen_by_native_scan(device: Scans, dtype: DType) -> None:
    """The framework writes a tensor, and our own kernel finds what it wrote."""
    from gpu_validate_suites.backends.native import crosscheck

    crosscheck.fill_seen_by_us(device, dtype)


def _scan_everywhere(device: Scans, dtype: DType, predicate: Predicate) -> None:
    device.require(dtype)
    for size in (*SMALL_SIZES, LARGE_SIZE):
        buffer = device.finite_values(size, dtype)
        for index, patterns in _placements(dtype, predicate, size):
            for bits in patterns:
                buffer = device.with_bits(buffer, index, bits)
                device.wait()
                scanned = device.scan(predicate, buffer)
                _expect_answer(device, scanned, predicate, dtype, bits, f"index {index} of {size}")
            buffer = device.with_bits(buffer, index, dtype.sign)


def _placements(dtype: DType, predicate: Predicate, size: int) -> Iterator[tuple[int, Sequence[int]]]:
    """Where to plant which bits: all patterns in a small buffer, and one at each place in a large."""
    nans = [dtype.quiet_nan, dtype.infinity | 1, dtype.sign | dtype.quiet_nan, dtype.sign - 1]
    infinities = [dtype.infinity, dtype.sign | dtype.infinity]
    largest = dtype.infinity - 1
    finite = [largest, dtype.sign | largest, 1, (1 << dtype.mantissa_bits) - 1, dtype.sign]
    hits = {"contains_nan": nans, "contains_inf": infinities, "is_finite": [nans[1], *infinities]}[predicate]
    for turn, index in enumerate((0, size // 2, size - 1)):
        if size in SMALL_SIZES:
            yield index, [*nans, *infinities, *finite]
        else:
            yield index, [hits[turn % len(hits)], *([largest] if index == size - 1 else [])]


def _truth(predicate: Predicate, dtype: DType, bits: int) -> bool:
    nan, inf = dtype.is_nan(bits), dtype.is_inf(bits)
    return {"contains_nan": nan, "contains_inf": inf, "is_finite": not (nan or inf)}[predicate]


def _expect_answer(
    device: Scans, scanned: Tensor, predicate: Predicate, dtype: DType, bits: int, where: str
) -> None:
    expect_placed(scanned, device, f"the answer of {predicate}")
    what = f"{predicate} with {dtype} bits {bits:#x} at {where}"
    expect_equal(device.answer(scanned), _truth(predicate, dtype, bits), what)


@functools.lru_cache(maxsize=None)
def _all_patterns() -> Array:
    return Array.of_bits(FLOAT16, range(1 << 16))

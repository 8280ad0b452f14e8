"""Device memory keeps what is written to it."""

from __future__ import annotations

from gpu_validate_suites.backends.native import patterns, room, sensors
from gpu_validate_suites.backends.native.backend import Gpu
from gpu_validate_suites.backends.native.buffers import Buffer
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.patterns import CHUNK, Pattern
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.outcomes import DriverError, Failed

LARGEST_REGION = 1 << 30
SMALLEST_REGION = 1 << 20  # after a refusal, smaller and smaller regions are asked for, down to this
RANDOM_PATTERNS = 3


class NotCovered(Failed):
    """Memory that the driver called free could not be had, so it was not tested."""

    kind = "not-covered"


@check("kernels", per="gpu", together=True)
def patterns_read_back(device: Gpu, meter: Meter) -> None:
    """Address, random and inverted patterns read back from 90% of the free memory; less, if it is shared."""
    context = device.context
    _load_kernels(context)
    space = room.measure(context)
    free, why = space.free, ""
    aim: float
    if space.beside_a_job:
        required, aim, why = 0.3, space.usable, "; the rest was left for another job on this GPU"
        meter.record("in_use", (space.total - free) / (1 << 30), "GiB")
    elif sensors.is_shared(context):
        required, aim, why = 0.5, 0.51 * free, "; the system or a display shares it"
    else:
        required, aim = 0.9, free - max(0.03 * free, min(0.08 * free, 512 << 20))  # the driver needs some too
    regions = _take(context, int(aim))
    taken = sum(region.size for region in regions.values())
    covered = taken / max(free, 1)
    meter.record("covered", round(100 * covered, 1), "%")
    meter.record("covered_of_total", round(100 * taken / space.total, 1), "%")
    meter.record("tested", taken / (1 << 30), "GiB")
    meter.remark = f"tested {taken >> 20} of {space.total >> 20} MiB, {covered:.0%} of what was free{why}"

    plain = [Pattern(), *(Pattern.fresh() for _ in range(RANDOM_PATTERNS))]
    for done, pattern in enumerate(plain, 1):
        _sweep(context, regions, pattern)
        _sweep(context, regions, pattern.inverted())
        meter.progress(done / len(plain))
    if covered < required:
        message = f"only {covered:.0%} of the {free >> 20} MiB that are free on {device} could be allocated"
        raise NotCovered(f"{message}; the test needs {required:.0%}", free=free, allocated=taken)


def _load_kernels(context: Context) -> None:
    """Load the kernels before the free memory is measured, since they take some of it."""
    scratch = context.allocate(CHUNK)
    patterns.write(context, scratch, Pattern())
    patterns.verify(context, scratch, Pattern())


def _take(context: Context, aim: int) -> dict[int, Buffer]:
    """Allocate up to `aim` bytes. Returns the regions by their offset in the test."""
    spare = context.allocate(min(4 << 20, aim // 100))  # given back, so that results have room
    regions: dict[int, Buffer] = {}
    taken, limit = 0, LARGEST_REGION
    while limit >= SMALLEST_REGION and (size := min(limit, aim - taken) // CHUNK * CHUNK):
        try:
            regions[taken] = context.allocate(size, fill=None)
            taken += size
        except DriverError as error:
            if error.code != context.driver.constants["out_of_memory"]:
                raise
            limit = size // 2
    del spare
    return regions


def _sweep(context: Context, regions: dict[int, Buffer], pattern: Pattern) -> None:
    """Write all regions, then verify all: that order shows two addresses that reach one cell."""
    for origin, region in regions.items():
        patterns.write(context, region, pattern, origin)
    found = [patterns.verify(context, region, pattern, origin) for origin, region in regions.items()]
    if wrongs := [wrong for wrong in found if wrong]:
        first = wrongs[0]._replace(words=sum(wrong.words for wrong in wrongs))
        wanted = pattern.word(first.offset)
        values = {"got": f"{wanted ^ first.bits:#018x}", "wanted": f"{wanted:#018x}"}
        raise first.mismatch(
            f"the {pattern} pattern in the memory of {context.name}", pattern=str(pattern), **values
        )

"""Copies arrive intact, and at a healthy rate by the device's own clock."""

from __future__ import annotations

import functools
import time
from typing import Callable, Mapping

from gpu_validate_suites.backends.native import floors, patterns, sensors
from gpu_validate_suites.backends.native.backend import Gpu
from gpu_validate_suites.backends.native.buffers import POISON, Buffer
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.patterns import Pattern
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.facts.monitor import LINK, PeerLinks
from gpu_validate_suites.contract.outcomes import TooSlow

MEMORY_SIZE, HOST_SIZE, PEER_SIZE = 1 << 30, 128 << 20, 256 << 20
REPEATS = 4
LINK_TIMEOUT = 1.0  # seconds of load for an idle link to speed up

native_check = check("kernels", per="gpu")


@native_check
def device_memory(device: Gpu, meter: Meter) -> None:
    """A copy within the device. The rate counts the bytes read and the bytes written."""
    context = device.context
    source, pattern = _fresh(context, patterns.room(context, MEMORY_SIZE, 1 / 8))
    copy = context.allocate(source.size)
    floor = meter.floors.get("memory", floors.memory(context.facts, sensors.is_data_centre(context)))
    rate = _measure(meter, context, lambda: context.copy_within(copy, source), 2 * source.size, floor)
    what = f"a copy within {device}"
    patterns.expect(context, copy, pattern, what, route="within")
    _expect_rate(rate, floor, what)


@native_check
def host_to_device(device: Gpu, meter: Meter) -> None:
    """A copy from pinned host memory, and the PCIe link while it runs."""
    _cross_the_link(device.context, meter, inward=True)


@native_check
def device_to_host(device: Gpu, meter: Meter) -> None:
    """A copy to pinned host memory, and the PCIe link while it runs."""
    _cross_the_link(device.context, meter, inward=False)


@check("kernels", per="pair")
def peer(source: Gpu, destination: Gpu, meter: Meter) -> None:
    """A copy between two GPUs, of values that neither the host nor the destination has ever held."""
    here, there = source.context, destination.context
    data, pattern = _fresh(here, min(patterns.room(each, PEER_SIZE, 1 / 16) for each in (here, there)))
    copy = there.allocate(data.size)
    there.wait()
    direct = here.reach(there)
    meter.record("direct", int(direct), "")
    switched = floors.through_a_switch(_peer_links(here), _peer_links(there)) if direct else 0
    floor = meter.floors.get("peer", switched or floors.peer(_link(here), _link(there)))
    rate = _measure(meter, here, lambda: here.copy_to_peer(there, copy, data), data.size, floor)
    what = f"a copy from {source} to {destination}" + ("" if direct else " through the host")
    patterns.expect(there, copy, pattern, what, route="peer", direct=direct)
    _expect_rate(rate, floor, what)


def _cross_the_link(context: Context, meter: Meter, inward: bool) -> None:
    """Copy out and back, and time one leg. Only the device can verify so much data quickly."""
    data, pattern = _fresh(context, patterns.room(context, HOST_SIZE, 1 / 8))
    host = context.allocate_pinned(data.size)
    legs = {False: lambda: context.copy_out(host, data), True: lambda: context.copy_in(data, host)}
    names = {
        False: f"a copy from {context.name} to the host",
        True: f"a copy from the host to {context.name}",
    }

    legs[False]()
    link = _link_under_load(context, legs[inward])
    for key, value in link.items():
        meter.record(key, value, "lanes" if "width" in key else "")
    floor = meter.floors.get("host", floors.host(link))
    rate = _measure(meter, context, legs[inward], data.size, floor)

    context.set_bytes(data, POISON)
    legs[True]()
    if wrong := patterns.verify(context, data, pattern):
        got_out = int.from_bytes(host.part(wrong.offset, 8).content(), "little") == pattern.word(wrong.offset)
        raise wrong.mismatch(names[got_out], route="in" if got_out else "out")
    _expect_rate(rate, floor, names[inward])


def _fresh(context: Context, size: int) -> tuple[Buffer, Pattern]:
    """Data that are known to be right before the copy, so that bad memory is not taken for a bad link."""
    data, pattern = context.allocate(size, fill=None), Pattern.fresh()
    patterns.write(context, data, pattern)
    patterns.expect(
        context, data, pattern, f"the memory of {context.name}, before any copy", pattern=str(pattern)
    )
    return data, pattern


def _measure(meter: Meter, context: Context, copy: Callable[[], None], size: int, floor: float) -> float:
    """The best of several copies, in GB/s: noise only ever slows one down."""
    rate = size / min(context.time(copy, REPEATS)) / 1e9
    if rate < max(floor, meter.baseline or 0):
        rate = max(rate, size / min(context.time(copy, 3 * REPEATS)) / 1e9)
    meter.record("rate", rate, "GB/s")
    if floor:
        meter.record("floor", floor, "GB/s")
    return rate


def _expect_rate(rate: float, floor: float, what: str) -> None:
    if rate < floor:
        message = f"{what} ran at {rate:.4g} GB/s on a second measurement too; the floor is {floor:.4g} GB/s"
        raise TooSlow(message, rate=rate, floor=floor)


def _link(context: Context) -> Mapping[str, int]:
    return {} if context.facts.get("integrated") else sensors.sample(context, LINK)


@functools.lru_cache(maxsize=None)
def _peer_links(context: Context) -> PeerLinks:
    links: PeerLinks = sensors.sample(context, ["peer_links"]).get("peer_links", {})
    return links


def _link_under_load(context: Context, copy: Callable[[], None]) -> Mapping[str, int]:
    best = dict(_link(context))
    deadline = time.monotonic() + LINK_TIMEOUT

    def poll() -> None:
        best.update({key: max(value, best.get(key, 0)) for key, value in _link(context).items()})

    while best:
        context.time(copy, REPEATS, meanwhile=poll)
        at_its_best = all(best.get(key, 0) >= best.get(f"{key}_max", 0) for key in ("link_gen", "link_width"))
        if at_its_best or time.monotonic() > deadline:
            break
    return best

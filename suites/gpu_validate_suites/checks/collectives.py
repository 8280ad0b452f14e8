"""All GPUs of the machine communicate, over NCCL or RCCL. A CPU target has two ranks on the host."""

from __future__ import annotations

import os

from gpu_validate_suites.backends.capabilities import Collectives, Rendezvous
from gpu_validate_suites.backends.verify import expect_equal
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.outcomes import Mismatch, TooSlow


@check("collectives", per="backend")
def all_reduce(backend: Collectives, meter: Meter) -> None:
    """Every rank ends with the sum of all ranks' values."""
    _judge("all_reduce", backend, meter, floor=meter.floors.get("collective"))


@check("collectives", per="backend")
def all_gather(backend: Collectives, meter: Meter) -> None:
    """Every rank ends with every rank's values, in rank order."""
    _judge("all_gather", backend, meter)


@check("collectives", per="backend")
def broadcast(backend: Collectives, meter: Meter) -> None:
    """Every rank ends with the last rank's values."""
    _judge("broadcast", backend, meter)


@check("rendezvous", per="backend")
def rendezvous(backend: Rendezvous) -> None:
    """A value passes through a TCP store on `localhost`, which is where a job's ranks first meet."""
    value = os.urandom(16)
    expect_equal(backend.through_store(value), value, "the value from the store")


def _judge(operation: str, backend: Collectives, meter: Meter, floor: float | None = None) -> None:
    devices = tuple(device.name for device in backend.accelerators) or ("cpu", "cpu")
    if len(devices) > 1 and set(devices) & set(meter.mig_instances):
        devices, meter.remark = devices[:1], "on one device: NCCL joins no MIG instance to another"
    outcomes = [rank[operation] for rank in backend.collectives(devices)]
    meter.record("ranks", len(devices), "")
    for device, outcome in zip(devices, outcomes):
        if outcome.wrong:
            raise Mismatch(f"{operation} on {device}: {outcome.wrong}", device=device)
    if len(devices) == 1:
        return  # nothing crossed a link
    # Two processes on a CPU share it with whatever else runs, so their rate is not one to compare.
    rate = min(outcome.bus_bandwidth for outcome in outcomes)
    meter.record("rate" if backend.accelerators else "bus_bandwidth", rate, "GB/s")
    if floor:
        meter.record("floor", floor, "GB/s")
        if rate < floor:
            raise TooSlow(f"{operation}: {rate:.1f} GB/s of bus bandwidth, under the floor of {floor:g} GB/s")

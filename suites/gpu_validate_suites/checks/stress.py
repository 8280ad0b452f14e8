"""Every GPU stays right under sustained load."""

from __future__ import annotations

import statistics
import time

from gpu_validate_suites.backends.native import patterns, sensors
from gpu_validate_suites.backends.native.backend import Gpu
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.patterns import Pattern, Tally
from gpu_validate_suites.backends.native.product import Product
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.probes.readings import POWER_BRAKE, THERMAL_SLOWDOWN

MEMORY_SIZE = 8 << 30
BATCH_SECONDS = 0.2  # of work queued at once, so that the GPU hardly ever waits for the host
MOST_ROUNDS = 128
CURVE_POINTS = 120
CURVES = {"temperature": "C", "power": "W", "clock": "MHz"}
SLOWDOWNS = {"power_brake": POWER_BRAKE, "thermal_throttle": THERMAL_SLOWDOWN}


@check(backends=["native"], per="gpu", together=True, sustained=True)
def burn(device: Gpu, meter: Meter) -> None:
    """Matrix products and memory patterns for the whole duration, each result compared bit for bit."""
    context = device.context
    product = Product(context)
    memory = context.allocate(patterns.room(context, MEMORY_SIZE, 1 / 4), fill=None)
    monitor = _Monitor(context, meter)
    rounds = 1
    try:
        while True:
            began, tally = monitor.elapsed, Tally(context)
            seconds = context.time(lambda: product.repeat(tally), rounds, meanwhile=monitor.poll)  # noqa: B023
            if wrong := tally.wrong():
                what = f"a matrix product on {device} differs from the first after {monitor.elapsed:.0f} s"
                raise wrong.mismatch(what, operation="matmul", after=monitor.elapsed)
            monitor.count(rounds, product.operations * rounds / sum(seconds) / 1e12)

            pattern = Pattern.fresh()
            patterns.write(context, memory, pattern)
            what = f"the memory of {device} after {monitor.elapsed:.0f} s of load"
            patterns.expect(context, memory, pattern, what, pattern=str(pattern), after=monitor.elapsed)

            if monitor.elapsed >= meter.duration:
                break
            meter.progress(monitor.elapsed / meter.duration)
            if monitor.elapsed - began < BATCH_SECONDS:
                rounds = min(2 * rounds, MOST_ROUNDS)
        meter.progress(1.0)
    finally:
        monitor.summarize()


class _Monitor:
    """Keeps the readings of a burn. The curves get a bounded number of points, however long it lasts."""

    def __init__(self, context: Context, meter: Meter) -> None:
        self._context = context
        self._meter = meter
        self._readings: dict[str, list[float]] = {}
        self._reasons: list[int] = []
        self._products = 0
        self._next_point: dict[str, float] = {}
        self._started = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def poll(self) -> None:
        sample = sensors.sample(self._context, [*CURVES, "clock_reasons"])
        self._reasons += sample.get("clock_reasons", [])
        for key, unit in CURVES.items():
            if key in sample:
                self._note(key, sample[key], unit)

    def count(self, products: int, rate: float) -> None:
        self._products += products
        self._note("rate", rate, "TFLOP/s")

    def _note(self, key: str, value: float, unit: str) -> None:
        self._readings.setdefault(key, []).append(value)
        if self.elapsed >= self._next_point.get(key, 0):
            self._next_point[key] = self.elapsed + max(0.1, self._meter.duration / CURVE_POINTS)
            self._meter.sample(f"{key} ({unit})", self.elapsed, round(value, 2))

    def summarize(self) -> None:
        self._meter.record("products", self._products, "")
        for key, unit in (("rate", "TFLOP/s"), ("clock", "MHz")):
            if key in self._readings:
                self._meter.record(key, statistics.median(self._readings[key]), unit)
        for key in ("temperature", "power"):
            if key in self._readings:
                self._meter.record(f"peak_{key}", max(self._readings[key]), CURVES[key])
        for name, bits in SLOWDOWNS.items() if self._reasons else ():
            share = statistics.mean(bool(reasons & bits) for reasons in self._reasons)
            self._meter.record(name, round(100 * share, 1), "%")

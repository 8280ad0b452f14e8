"""Every GPU stays right under sustained load."""

from __future__ import annotations

import math
import statistics
import time
from typing import Callable, Mapping

from gpu_validate_suites.backends.capabilities import Load, Products
from gpu_validate_suites.backends.native import patterns, sensors, tensor
from gpu_validate_suites.backends.native.backend import Gpu
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.hiprtc import CompileError
from gpu_validate_suites.backends.native.patterns import Pattern
from gpu_validate_suites.backends.native.product import Product, side_for
from gpu_validate_suites.backends.native.startup import context_behind
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.facts.monitor import slowdowns
from gpu_validate_suites.contract.outcomes import Mismatch, Skip

MEMORY_SIZE = 8 << 30
BATCH_SECONDS = 0.2  # of work queued at once, so that the GPU hardly ever waits for the host
FASTEST_GROWTH = 16  # of a batch, from one to the next
CURVE_POINTS = 120
CURVES = {"temperature": "C", "memory_temperature": "C", "power": "W", "clock": "MHz"}


@check("kernels", per="gpu", together=True, sustained=True)
def burn(device: Gpu, meter: Meter) -> None:
    """Products on the ordinary units and the tensor cores, and memory patterns, compared bit for bit."""
    context = device.context
    product = Product(context)
    meter.record("side", product.side, "")
    loads: dict[str, Load] = {"rate": product}
    try:
        loads["tensor_rate"] = tensor.TensorProduct(context)
    except (Skip, CompileError) as reason:
        meter.remark = f"no tensor cores were loaded: {reason}"
    memory = context.allocate(patterns.room(context, MEMORY_SIZE, 1 / 4), fill=None)

    def check_memory() -> None:
        pattern = Pattern.fresh()
        patterns.write(context, memory, pattern)
        patterns.expect(context, memory, pattern, f"the memory of {device}", pattern=str(pattern))

    sustain(context, meter, loads, check_memory)


@check("products", per="gpu", together=True, sustained=True)
def products(device: Products, meter: Meter) -> None:
    """The framework's bfloat16 products, as a training job loads the GPU, compared bit for bit."""
    context = context_behind(device.name)
    context.note_jobs(meter.busy_gpus)
    side = side_for(context, bytes_for_each_element=32)
    meter.record("side", side, "")
    sustain(context, meter, {"rate": device.products(side)})


def sustain(
    context: Context, meter: Meter, loads: Mapping[str, Load], between: Callable[[], None] = lambda: None
) -> None:
    """Run a batch of each load in turn, for the whole duration. A load's key names its metric."""
    monitor = _Monitor(context, meter)
    rounds = dict.fromkeys(loads, 1)
    try:
        while True:
            for metric, load in loads.items():
                began = monitor.elapsed
                monitor.count(metric, rounds[metric], load.run(rounds[metric], monitor.poll))
                growth = min(BATCH_SECONDS / (monitor.elapsed - began), FASTEST_GROWTH)
                rounds[metric] = math.ceil(rounds[metric] * growth)
            between()
            if monitor.elapsed >= meter.duration:
                break
            meter.progress(monitor.elapsed / meter.duration)
        for metric, load in loads.items():  # last, while the GPU is hot
            meter.record(metric.replace("rate", "fingerprint"), load.fingerprint(), "")
        meter.progress(1.0)
    except Mismatch as wrong:
        after = monitor.elapsed
        raise Mismatch(f"after {after:.0f} s of load, {wrong}", **wrong.data, after=after) from None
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

    def count(self, metric: str, rounds: int, operations_a_second: float) -> None:
        if metric == "rate":
            self._products += rounds
        self._note(metric, operations_a_second / 1e12, "TFLOP/s")

    def _note(self, key: str, value: float, unit: str) -> None:
        self._readings.setdefault(key, []).append(value)
        if self.elapsed >= self._next_point.get(key, 0):
            self._next_point[key] = self.elapsed + max(0.1, self._meter.duration / CURVE_POINTS)
            self._meter.sample(f"{key} ({unit})", self.elapsed, round(value, 2))

    def summarize(self) -> None:
        self._meter.record("products", self._products, "")
        for key, values in self._readings.items():
            self._meter.record(key, statistics.median(values), CURVES.get(key, "TFLOP/s"))
            if key in CURVES and key != "clock":
                self._meter.record(f"peak_{key}", max(values), CURVES[key])
        polls = list(map(slowdowns, self._reasons))
        for name in polls[0] if polls else ():
            self._meter.record(name, round(100 * statistics.mean(poll[name] for poll in polls), 1), "%")

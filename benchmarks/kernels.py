"""The is-finite scan on a real GPU, beside a copy and torch's ways to ask the same; and the burn-in's loads.

    python benchmarks/kernels.py [--accelerator cuda] [--gibibytes 4] [--json FILE]

Each time is the median of 20 runs, by the GPU's own events, after 3 that warm it up. Without a torch that
reaches the GPU, its columns are left out. The aims are for an H100; missing one is reported, and is no error.
"""

import argparse
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpu_validate_suites.backends import module_of, native
from gpu_validate_suites.backends.arrays import FLOATS, DType
from gpu_validate_suites.backends.capabilities import Load
from gpu_validate_suites.backends.native import floats, patterns, tensor
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.product import Product, side_for
from gpu_validate_suites.checks import stress
from gpu_validate_suites.checks.kit.meter import Meter
from gpu_validate_suites.contract.outcomes import Failed

WARM_UP, RUNS = 3, 20

# How many times the rival's bytes a second the scan should reach. A copy moves its bytes twice.
AIMS = {"copy": 0.9, "isfinite": 3.0, "aminmax": 1.0}
BURN_AIM, LOAD_SECONDS = 0.9, 2.0


def native_seconds(context: Context, dtype: DType, size: int) -> dict[str, float]:
    def timed(work: Callable[[], object]) -> float:
        return statistics.median(context.time(work, WARM_UP + RUNS)[WARM_UP:])

    context.wait()
    data, copy = context.allocate(size), context.allocate(size)
    findings = context.allocate(floats.FINDINGS.size)
    floats.fill_finite(context, data, dtype)
    seconds = {
        "scan": timed(lambda: floats.queue_scan(context, "bits", data, dtype, findings)),
        "scan_fpu": timed(lambda: floats.queue_scan(context, "fpu", data, dtype, findings)),
        "copy": timed(lambda: context.copy_within(copy, data)),
    }
    clean = floats.Scan(context, data, dtype).classes()
    floats.fill(context, data.part(size - dtype.itemsize, dtype.itemsize), dtype, dtype.quiet_nan)
    if (clean, floats.Scan(context, data, dtype).classes()) != (0, floats.HAS_NAN):
        sys.exit(f"the {dtype} scan gave a wrong answer, so its time means nothing")
    return seconds


def torch_seconds(torch: Any, dtype: DType, size: int) -> dict[str, float]:
    def timed(work: Callable[[], object]) -> float:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(WARM_UP + RUNS + 1)]
        events[0].record()
        for event in events[1:]:
            work()
            event.record()
        torch.cuda.synchronize()
        spans = [start.elapsed_time(end) / 1000 for start, end in itertools.pairwise(events)]
        return float(statistics.median(spans[WARM_UP:]))

    data = torch.empty(size // dtype.itemsize, dtype=getattr(torch, dtype.name), device="cuda").normal_()
    return {
        "isfinite": timed(lambda: torch.isfinite(data).all()),
        "aminmax": timed(lambda: torch.aminmax(data)),
    }


def torch_on_the_gpu() -> Any:
    if not find_spec("torch"):
        return None
    import torch

    return torch if torch.cuda.is_available() else None


def measure(context: Context, torch: Any, dtype: DType, size: int) -> dict[str, dict[str, float]]:
    seconds = native_seconds(context, dtype, size)
    context.wait()
    if torch:
        seconds |= torch_seconds(torch, dtype, size)
        torch.cuda.empty_cache()
    rates = {name: size * (2 if name == "copy" else 1) / each / 1e9 for name, each in seconds.items()}
    return {"GB/s": rates, "scan_over": {name: rates["scan"] / rates[name] for name in AIMS if name in rates}}


class BareProduct(Load):
    """torch's bfloat16 product, with nothing compared."""

    def __init__(self, torch: Any, side: int) -> None:
        self.torch, self.side = torch, side
        self.left, self.right, self.out = torch.randn(3, side, side, dtype=torch.bfloat16, device="cuda")

    def run(self, rounds: int, meanwhile: Callable[[], object]) -> float:
        started = time.perf_counter()
        for _ in range(rounds):
            self.torch.matmul(self.left, self.right, out=self.out)
        self.torch.cuda.synchronize()
        return rounds * 2 * self.side**3 / (time.perf_counter() - started)

    def fingerprint(self) -> int:
        return int(self.out.view(self.torch.int64).sum())


def burn_in_rates(context: Context, torch: Any) -> dict[str, float]:
    """TFLOP/s of each load with its comparisons, and of torch's bare bfloat16 product."""
    loads: dict[str, Load] = {"float32": Product(context)}
    if tensor.is_supported(context.facts["arch"]):
        loads["tensor"] = tensor.TensorProduct(context)
    if torch:
        side = side_for(context, 32)
        loads["products"] = module_of("torch").load("gpu", lambda facts: None).accelerators[0].products(side)
        loads["bare"] = BareProduct(torch, side)
    rates = {}
    for name, load in loads.items():
        meter = Meter(LOAD_SECONDS, {}, None, lambda share: None)
        stress.sustain(context, meter, {"rate": load})
        rates[name] = meter.metrics["rate"]["value"]
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--accelerator", choices=["cuda", "rocm"], default="cuda")
    parser.add_argument("--gibibytes", type=float, default=4, help="at most a fifth of the free memory")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()

    torch = torch_on_the_gpu()  # first, so that both use the HIP runtime that it brings
    backend = native.load(options.accelerator, lambda facts: None)
    context = backend.devices[0].context
    size = patterns.room(context, int(options.gibibytes * 2**30), 1 / 5)
    print(f"{context.facts['model']}, {size / 2**30:.3g} GiB")
    results = {}
    for dtype in FLOATS:
        result = results[dtype.name] = measure(context, torch, dtype, size)
        print(
            f"{dtype.name:9} GB/s:",
            *(f"{name} {rate:.0f}" for name, rate in result["GB/s"].items()),
            sep="  ",
        )
        for name, ratio in result["scan_over"].items():
            print(
                f"    {ratio:5.2f} times {name}: {'meets' if ratio >= AIMS[name] else 'MISSES'} {AIMS[name]}"
            )
    burn = burn_in_rates(context, torch)
    print("burn-in TFLOP/s:", *(f"{name} {rate:.4g}" for name, rate in burn.items()), sep="  ")
    if torch:
        ratio = burn["products"] / burn["bare"]
        verdict = "meets" if ratio >= BURN_AIM else "MISSES"
        print(f"    {ratio:5.2f} times the bare product: {verdict} {BURN_AIM}")
    backend.close()
    if options.json:
        options.json.write_text(
            json.dumps({"device": context.facts, "bytes": size, "results": results, "burn": burn}, indent=2)
        )


if __name__ == "__main__":
    try:
        main()
    except Failed as failure:
        sys.exit(f"the benchmark needs a working GPU: {failure}")

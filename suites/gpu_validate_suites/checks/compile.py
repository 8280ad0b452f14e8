"""torch.compile and XLA produce code that runs, and that agrees with the eager result."""

from __future__ import annotations

import math

from gpu_validate_suites.backends.arrays import FLOAT32, Array
from gpu_validate_suites.backends.capabilities import Compiler
from gpu_validate_suites.backends.verify import expect_close, fetch
from gpu_validate_suites.checks.kit import reference
from gpu_validate_suites.checks.kit.precision import tolerance
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.contract.outcomes import Skip


@check("compiler")
def matches_eager(device: Compiler) -> None:
    """A compiled product with fused element-wise operations equals the eager one, and the reference."""
    if device is device.backend.host and device.backend.accelerators:
        raise Skip("only GPU code is compiled on a GPU target; the CPU's would need a C++ compiler")
    left, right = Array.seeded(FLOAT32, (16, 8), "left"), Array.seeded(FLOAT32, (8, 24), "right")
    products = reference.flat(reference.matmul(reference.rows(left), reference.rows(right)))
    wanted = [math.tanh(product) * 2 + 1 for product in products]
    allowed = 2 * tolerance(device.name, FLOAT32, products, terms=8)
    eager, compiled = (
        fetch(
            device.gated(device.upload(left), device.upload(right), compiled), device, "the result"
        ).values()
        for compiled in (False, True)
    )
    expect_close(compiled, eager, allowed, "the compiled result against the eager one")
    expect_close(compiled, wanted, allowed, "the compiled result")

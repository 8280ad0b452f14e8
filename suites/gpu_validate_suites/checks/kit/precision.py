"""How far a correct result may lie from the float64 one."""

from __future__ import annotations

import math
from typing import Sequence

from gpu_validate_suites.backends.arrays import FLOAT16, FLOAT32, DType


def tolerance(device: str, dtype: DType, wanted: Sequence[float], terms: int) -> float:
    """For results that each sum `terms` products, in any order.

    Rounding errors add like a random walk, so they grow with the root of the number of terms, each up to
    half an epsilon of the largest result. Twice that is allowed where sums may be kept in 16 bits, and
    eight times for the wider types, whose libraries use transforms and approximate exponentials.
    """
    # GPUs may multiply float32 as TF32, which has the mantissa of float16.
    effective = FLOAT16 if dtype == FLOAT32 and device != "cpu" else dtype
    margin = 1 if effective.itemsize == 2 else 4
    return margin * math.sqrt(terms) * effective.epsilon * max(map(abs, wanted))

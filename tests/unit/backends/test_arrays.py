"""The reference side must be right without any framework's word for it."""

import math

import pytest

from gpu_validate_suites.backends.arrays import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS, Array
from gpu_validate_suites.backends.verify import expect_close, expect_same_bits
from gpu_validate_suites.contract.outcomes import Mismatch


@pytest.mark.parametrize(
    ("dtype", "infinity", "quiet_nan", "one"),
    [
        (FLOAT16, 0x7C00, 0x7E00, 0x3C00),
        (BFLOAT16, 0x7F80, 0x7FC0, 0x3F80),
        (FLOAT32, 0x7F80_0000, 0x7FC0_0000, 0x3F80_0000),
        (FLOAT64, 0x7FF0 << 48, 0x7FF8 << 48, 0x3FF0 << 48),
    ],
    ids=str,
)
def test_special_values(dtype, infinity, quiet_nan, one):
    assert (dtype.infinity, dtype.quiet_nan) == (infinity, quiet_nan)
    assert Array.of_values(dtype, (2,), [1.0, -math.inf]).bits() == (one, dtype.sign | infinity)


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_classes_agree_with_python_on_every_pattern(dtype):
    values = Array.of_bits(dtype, range(1 << 16)).values()
    assert [dtype.is_nan(bits) for bits in range(1 << 16)] == list(map(math.isnan, values))
    assert [dtype.is_inf(bits) for bits in range(1 << 16)] == list(map(math.isinf, values))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_seeded_data_repeats_and_is_never_zero(dtype):
    array = Array.seeded(dtype, (30, 30), "a")
    assert array == Array.seeded(dtype, (30, 30), "a") != Array.seeded(dtype, (30, 30), "b")
    assert all(0.125 <= abs(value) <= 1 for value in array.values())


@pytest.mark.parametrize("got", [[math.nan], [math.inf], [1.2], [], [1.0, 1.0]])
def test_what_is_not_close(got):
    with pytest.raises(Mismatch):
        expect_close(got, [1.0], 0.1, "x")


def test_minus_zero_is_not_zero():
    zeros = [Array.of_values(FLOAT32, (2,), [1.0, zero]) for zero in (0.0, -0.0)]
    with pytest.raises(Mismatch, match="index 1: got bits 0x0, wanted 0x80000000"):
        expect_same_bits(*zeros, "x")

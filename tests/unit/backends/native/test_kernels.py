"""The kernels against NumPy and plain Python. The same tests run on the simulators and on a real GPU."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpu_validate_suites.backends.arrays import BFLOAT16, FLOAT16, FLOAT32, FLOATS, Array
from gpu_validate_suites.backends.native import floats, patterns
from gpu_validate_suites.backends.native.buffers import HostBuffer
from gpu_validate_suites.backends.native.patterns import Pattern, Wrong
from gpu_validate_suites.backends.native.product import Product
from tests.support import sim

every_dtype = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def as_floats(bits, dtype):
    return (bits.astype("u4") << 16).view("f4") if dtype == BFLOAT16 else bits.view(f"f{dtype.itemsize}")


def put(context, buffer, content):
    host = HostBuffer(content)
    context.copy_in(buffer, host)
    context.wait()


@st.composite
def buffers(draw):
    """Random finite bits with a few telling values among them, and a stretch of them to look at."""
    dtype = draw(st.sampled_from(FLOATS))
    size = draw(st.integers(0, 40) | st.integers(0, 50_000))
    before, after = draw(st.integers(0, 9)), draw(st.integers(0, 9))
    noise = np.random.default_rng(draw(st.integers(0, 2**32))).bytes((before + size + after) * dtype.itemsize)
    bits = np.frombuffer(noise, f"u{dtype.itemsize}").copy()
    bits[~np.isfinite(as_floats(bits, dtype))] = dtype.infinity - 1
    bits[:before] = dtype.quiet_nan  # outside the stretch, so they must go unseen
    bits[before + size :] = dtype.infinity
    magnitudes = st.sampled_from(
        [0, 1, dtype.infinity - 1, dtype.infinity, dtype.infinity + 1, dtype.sign - 1]
    )
    for _ in range(draw(st.integers(0, 3)) if size else 0):
        index = draw(st.integers(-9, 9) | st.integers(0, size)) % size
        bits[before + index] = draw(magnitudes) | draw(st.sampled_from([0, dtype.sign]))
    return dtype, bits, before, size


@settings(max_examples=400, deadline=None, suppress_health_check=list(HealthCheck))
@given(buffers())
def test_scans_and_masks_agree_with_numpy_at_any_length_and_alignment(gpu, case):
    dtype, bits, before, size = case
    whole = gpu.upload(Array(dtype, bits.shape, bits.tobytes()))
    view = whole._replace(buffer=whole.buffer.part(before * dtype.itemsize, size * dtype.itemsize))
    values = as_floats(bits[before : before + size], dtype)
    for predicate, each, overall in [
        ("contains_nan", np.isnan, np.any),
        ("contains_inf", np.isinf, np.any),
        ("is_finite", np.isfinite, np.all),
    ]:
        assert gpu.answer(gpu.scan(predicate, view)) == overall(each(values))
        assert gpu.mask(predicate, view) == each(values).tobytes()


@every_dtype
def test_finite_values_are_finite_and_varied(gpu, dtype):
    bits = np.frombuffer(gpu.backend.download(gpu.finite_values(100_003, dtype)).data, f"u{dtype.itemsize}")
    exponents = set((bits & dtype.infinity) >> dtype.mantissa_bits)
    assert exponents == set(range(2**dtype.exponent_bits - 1))
    assert set(bits & dtype.sign) == {0, dtype.sign}


@every_dtype
def test_a_fill_writes_its_stretch_and_nothing_else(gpu, dtype):
    tensor = gpu.upload(Array.of_bits(dtype, [7] * 3000))
    floats.fill(gpu.context, tensor.buffer.part(dtype.itemsize, 2998 * dtype.itemsize), dtype, dtype.infinity)
    assert gpu.backend.download(tensor).bits() == (7, *[dtype.infinity] * 2998, 7)


def _finds_a_nan_past_four_gibibytes(context, data):
    floats.fill(context, data.part((1 << 32) + 4096, 2), FLOAT16, FLOAT16.quiet_nan)
    findings = context.allocate(floats.FINDINGS.size)
    blocks = floats.queue_scan(context, "bits", data, FLOAT16, findings)
    assert floats.FINDINGS.unpack(context.read(findings)) == (floats.HAS_NAN, blocks)


@pytest.mark.tier("toolchains")
def test_a_scan_reaches_past_four_gibibytes(boot):
    context = boot("cuda", sim.Gpu(memory=5 << 30, multiprocessors=1)).devices[0].context
    _finds_a_nan_past_four_gibibytes(context, context.allocate((1 << 32) + 8192, fill=None))  # zeros, here


@pytest.mark.tier("gpu")
def test_fills_and_scans_reach_past_four_billion_elements(real_backend):
    gpu, size = real_backend.devices[0], (1 << 32) + 12345
    if gpu.context.free_memory() < 3 * size:
        pytest.skip("needs 12 GiB of free memory")
    tensor = gpu.finite_values(size, FLOAT16)
    assert gpu.answer(gpu.scan("is_finite", tensor))
    _finds_a_nan_past_four_gibibytes(gpu.context, tensor.buffer)
    assert gpu.answer(gpu.scan("contains_inf", gpu.with_bits(tensor, size - 1, FLOAT16.infinity)))


@pytest.mark.parametrize(
    "pattern", [Pattern(), Pattern().inverted(), Pattern(99), Pattern(99).inverted()], ids=str
)
def test_the_device_writes_the_pattern_that_the_host_expects(gpu, pattern):
    data, origin = gpu.context.allocate(48_016), 5 << 32
    patterns.write(gpu.context, data, pattern, origin)
    words = np.frombuffer(gpu.context.read(data), "u8").tolist()
    assert words == [pattern.word(origin + offset) for offset in range(0, data.size, 8)]
    assert patterns.verify(gpu.context, data, pattern, origin) is None


@pytest.mark.parametrize("bits", [1, 1 << 31, 1 << 32, 1 << 63 | 4])
def test_the_first_wrong_word_is_reported_with_its_own_bits(gpu, bits):
    data, pattern, origin = gpu.context.allocate(1 << 20), Pattern.fresh(), 1 << 40
    patterns.write(gpu.context, data, pattern, origin)
    for offset, flipped in {data.size - 8: 2**64 - 1, 70_008: bits, 70_016: 2**64 - 1}.items():
        put(
            gpu.context, data.part(offset, 8), (pattern.word(origin + offset) ^ flipped).to_bytes(8, "little")
        )
    assert patterns.verify(gpu.context, data, pattern, origin) == Wrong(3, origin + 70_008, bits)


def test_the_whole_matrix_product_is_right(gpu):
    product = Product(gpu.context)
    left, right, got = (
        np.frombuffer(gpu.context.read(matrix), "f4").reshape(product.side, -1).astype("f8")
        for matrix in (*product._operands, product._first)
    )
    assert np.abs(got - left.T @ right).max() < 32 * product.side * FLOAT32.epsilon
    tally = patterns.Tally(gpu.context)
    for _ in range(5):
        product.repeat(tally)
    assert tally.wrong() is None

"""The burn-in's load through torch, on the CPU and on a real GPU if there is one."""

import itertools

import pytest

from gpu_validate_suites.backends.arrays import BFLOAT16, FLOAT16
from gpu_validate_suites.contract.outcomes import Mismatch

torch = pytest.importorskip("torch")

from gpu_validate_suites.backends import torch as backend  # noqa: E402
from gpu_validate_suites.backends.torch.product import TorchProduct  # noqa: E402


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.tier("gpu"))])
def place(request):
    """A device, and the side of the matrices that it would get."""
    if request.param == "gpu" and not torch.cuda.is_available():
        pytest.skip("this torch does not reach the GPU")
    return backend.load(request.param, lambda facts: None).devices[-1], {"cpu": 128, "gpu": 8192}[
        request.param
    ]


def product_on(device, side):
    return TorchProduct(device, device.place, side)


def spoil(monkeypatch, call, how):
    """Have `how(product, out)` write the result of this call of torch.matmul, counted from 0."""
    matmul, calls = torch.matmul, itertools.count()

    def spoilt(left, right, out):
        if next(calls) == call:
            how(matmul(left, right), out)
            return out
        return matmul(left, right, out=out)

    monkeypatch.setattr(torch, "matmul", spoilt)


def flipping(bits):
    def flip(product, out):
        out.copy_(product).view(torch.int16)[-1, -1] ^= bits

    return flip


@pytest.mark.parametrize(("arch", "dtype"), [("sm_90", BFLOAT16), ("sm_75", FLOAT16)], ids=str)
def test_a_healthy_device_passes_at_every_scale(place, arch, dtype):
    device, side = place
    device._arch = arch
    product, largest = TorchProduct(device, device.place, side), []
    assert product.dtype == dtype
    for rounds in (1, 2, 5):
        assert product.run(rounds, lambda: largest.append(float(product._latest.abs().max()))) > 0
    assert 0 < 32 * largest[1] < largest[0] < largest[2] / 32 < float("inf")


@pytest.mark.parametrize("how", [flipping(1), lambda product, out: None], ids=["lowest bit", "did not run"])
def test_one_bad_product_is_caught(place, monkeypatch, how):
    product = product_on(*place)
    spoil(monkeypatch, 5, how)
    with pytest.raises(Mismatch, match=r"1 of 6 bfloat16 products on .* got other bits than the first"):
        product.run(6, lambda: None)


@pytest.mark.parametrize("call", [0, 2, 4], ids=["ordinary", "tiny", "huge"])
def test_a_wrong_first_product_is_caught(place, monkeypatch, call):
    spoil(monkeypatch, call, lambda product, out: out.copy_(product)[-1].zero_())
    with pytest.raises(Mismatch, match="away from the float32 one"):
        product_on(*place)


def test_the_fingerprint_is_the_same_every_time_until_a_bit_changes(place, monkeypatch):
    first, second = product_on(*place), product_on(*place)
    assert first.fingerprint() == second.fingerprint()
    wanted = first.fingerprint()
    spoil(monkeypatch, 3, lambda product, out: out.copy_(product).view(torch.int16)[5, 7].bitwise_xor_(1))
    assert second.fingerprint() != wanted

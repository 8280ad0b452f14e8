"""The choice of an attention kernel and the compiler's limit, which the CPU build of torch has too."""

import functools
from types import SimpleNamespace
from unittest import mock

import pytest

from gpu_validate_suites.backends.arrays import FLOAT16
from gpu_validate_suites.checks import compute
from gpu_validate_suites.contract.outcomes import Mismatch, Skip

pytestmark = pytest.mark.tier("frameworks")

GPU = SimpleNamespace(name="rocm:0")


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def only():
    from gpu_validate_suites.backends.torch.attention import only

    return only


@pytest.fixture
def posing(backend):
    """The CPU under a GPU's name. It has the kernels `flash` and `math`."""
    loaded = backend("torch")
    with (
        mock.patch.object(loaded.host, "name", "cuda:0"),
        mock.patch.object(loaded, "place_of", return_value="cuda:0"),
    ):
        yield loaded.host


def enabled(torch):
    names = ("flash", "mem_efficient", "math")
    return [name for name in names if getattr(torch.backends.cuda, f"{name}_sdp_enabled")()]


@pytest.mark.parametrize("kernel", ["flash", "math"])
def test_a_kernel_passes_and_a_wrong_one_fails(torch, posing, kernel):
    compute.attention_kernel(posing, kernel, FLOAT16)
    right = torch.nn.functional.scaled_dot_product_attention
    wrong = functools.partial(right, scale=1 / 4)
    with mock.patch.object(torch.nn.functional, right.__name__, wrong), pytest.raises(Mismatch, match=kernel):
        compute.attention_kernel(posing, kernel, FLOAT16)


@pytest.mark.parametrize("kernel", ["efficient", "cudnn"])
def test_a_kernel_that_torch_lacks_is_skipped_and_the_others_come_back(torch, posing, kernel):
    with pytest.raises(Skip, match=f"no {kernel} attention"):
        compute.attention_kernel(posing, kernel, FLOAT16)
    assert enabled(torch) == ["flash", "mem_efficient", "math"]


def test_any_other_error_of_a_kernel_is_no_skip(only):
    with pytest.raises(RuntimeError, match="no kernel image"), only("flash", GPU):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")


def test_torch_2_0_says_in_an_error_that_it_was_built_without_the_kernel(only):
    with pytest.raises(Skip, match="not compiled"), only("flash", GPU):
        raise RuntimeError("Torch was not compiled with flash attention.")


def test_before_torch_2_3_the_older_switch_is_used(torch, only):
    hidden = mock.patch(f"{only.__module__}.importlib", **{"import_module.side_effect": ImportError})
    with hidden, only("efficient", GPU):
        assert enabled(torch) == ["mem_efficient"]


@pytest.mark.parametrize(
    ("owner", "missing", "kernel"),
    [
        ("backends.cuda", "cudnn_sdp_enabled", "cudnn"),
        ("nn.functional", "scaled_dot_product_attention", "math"),
    ],
)
def test_a_release_from_before_a_kernel_skips_it(torch, only, monkeypatch, owner, missing, kernel):
    monkeypatch.delattr(f"torch.{owner}.{missing}")
    with pytest.raises(Skip, match=f"has no {kernel} attention"), only(kernel, GPU):
        pass


def test_a_kernel_that_was_turned_off_stays_off(torch, only, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "cudnn_sdp_enabled", lambda: False)
    with pytest.raises(Skip, match="turned off"), only("cudnn", GPU):
        pass


def test_a_ninth_compilation_does_not_reach_the_limit_on_recompiling(torch, backend, monkeypatch):
    """torch compiles anew for each number of dimensions, as it does for each device."""
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend="eager"))
    for dimensions in range(2, 11):
        zeros = torch.zeros([1] * dimensions)
        assert backend("torch").host.gated(zeros, zeros, compiled=True).item() == 1

"""For every check, break the real operation under it and see the check fail."""

import importlib
from unittest import mock

import pytest

from gpu_validate_suites.backends.arrays import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS
from gpu_validate_suites.backends.verify import Misplaced
from gpu_validate_suites.checks.kit import registry
from gpu_validate_suites.contract.outcomes import Failed, Mismatch
from tests.support.more_frameworks import IN_VENV

pytestmark = pytest.mark.tier("frameworks")


def spoil(path, change):
    """Patch the function at `path`, so that `change(framework, result, *arguments)` is what it returns."""
    root, *middle, name = path.split(".")
    framework = importlib.import_module(root)
    owner = framework
    for part in middle:
        owner = getattr(owner, part)
    original = getattr(owner, name)

    def spoilt(*arguments, **keywords):
        return change(framework, original(*arguments, **keywords), *arguments)

    return mock.patch.object(owner, name, spoilt)


def doubled(_, result, *arguments):
    return result * 2


def one_percent_more(_, result, *arguments):
    return result * 1.01


def never(framework, result, *arguments):
    return framework.zeros_like(result)


def always(framework, result, *arguments):
    return framework.ones_like(result)


COPY = {"torch": "torch.Tensor.to", "tensorflow": "tensorflow.raw_ops.DeepCopy"}
BREAKAGES = {
    "devices.computes": [("torch.add", one_percent_more), ("tensorflow.add", one_percent_more)],
    "scatter.tensor": [(path, doubled) for path in COPY.values()],
    "scatter.flat_list": [(path, never) for path in COPY.values()],
    "scatter.nested_lists": [(path, doubled) for path in COPY.values()],
    "scatter.empty": [(path, lambda f, r, *_: f.reshape(r, [0])) for path in COPY.values()],
    "scatter.non_contiguous": [
        ("torch.Tensor.t", lambda _, result, matrix: matrix.reshape(result.shape)),
        ("tensorflow.transpose", lambda tf, result, matrix: tf.reshape(matrix, result.shape)),
    ],
    "scatter.asynchronous": [("torch.Tensor.copy_", lambda _, result, *a: result.zero_())],
    "scatter.host_to_device": [
        ("torch.Tensor.copy_", lambda _, result, *a: result[-1:, -1:].fill_(float("nan")) is None or result),
        ("tensorflow.Variable", lambda _, variable, old: mock.Mock(read_value=lambda: old)),
    ],
    "scatter.split_and_gather": [
        ("torch.split", lambda _, parts, *a: parts[::-1]),
        ("torch.cat", lambda _, whole, *a: whole[:-1]),
        ("tensorflow.split", lambda _, parts, *a: parts[:-1]),
        ("tensorflow.concat", lambda _, whole, *a: whole[::-1]),
    ],
    "finite.contains_nan": [
        *((path, change) for path in ("torch.isnan", "tensorflow.math.is_nan") for change in (never, always)),
        ("torch.isnan", lambda torch, result, x: result | torch.isinf(x)),
        ("torch.isnan", lambda torch, result, x: result & ~torch.signbit(x)),
        ("torch.isnan", lambda _, result, x: result[:-1]),
        ("torch.isnan", lambda _, result, x: result[1:]),
        ("torch.isnan", lambda _, result, x: result[: 1 << 19]),
    ],
    "finite.contains_inf": [
        *((path, change) for path in ("torch.isinf", "tensorflow.math.is_inf") for change in (never, always)),
        ("torch.isinf", lambda torch, _, x: torch.isposinf(x)),
        ("torch.isinf", lambda torch, result, x: result | (x == torch.finfo(x.dtype).max)),
    ],
    "finite.is_finite": [
        *(
            (path, change)
            for path in ("torch.isfinite", "tensorflow.math.is_finite")
            for change in (never, always)
        ),
        ("torch.isfinite", lambda torch, _, x: ~torch.isnan(x)),
        (
            "torch.isfinite",
            lambda torch, result, x: result & ((x == 0) | (x.abs() >= torch.finfo(x.dtype).tiny)),
        ),
    ],
    "finite.without_wait": [("torch.isnan", never), ("tensorflow.math.is_inf", never)],
    "finite.every_pattern": [
        ("torch.isnan", lambda torch, result, x: result & (x.view(torch.int16) != 0x7FF3)),
        ("tensorflow.math.is_finite", lambda tf, result, x: result & (tf.bitcast(x, tf.int16) != 77)),
    ],
    "compute.matmul": [("torch.matmul", doubled), ("tensorflow.matmul", lambda _, r, *a: r * float("nan"))],
    "compute.convolution": [("torch.nn.functional.conv2d", never), ("tensorflow.nn.conv2d", doubled)],
    "compute.attention": [
        (
            "torch.nn.functional.scaled_dot_product_attention",
            lambda _, r, q, k, v: v.mean(2, True).expand_as(r),
        ),
        ("tensorflow.nn.softmax", lambda tf, result, *_: tf.ones_like(result) / result.shape[-1]),
    ],
    "compute.training": [
        # The forward pass stays right, and only the gradient is 1% off.
        ("torch.tanh", lambda _, result, *a: result * 1.01 - result.detach() * 0.01),
        ("tensorflow.tanh", lambda tf, result, *_: result * 1.01 - tf.stop_gradient(result) * 0.01),
    ],
    "compute.model": [
        ("torch.optim.SGD", lambda _, optimizer, *a: mock.Mock()),
        ("torch.nn.functional.mse_loss", one_percent_more),
        ("tensorflow.keras.optimizers.SGD", lambda _, optimizer, rate: type(optimizer)(rate * 1.01)),
    ],
    "compute.numpy_round_trip": [
        ("torch.from_numpy", doubled),
        ("torch.Tensor.numpy", lambda _, result, *a: result[::-1]),
        ("tensorflow.constant", doubled),
    ],
    "compile.matches_eager": [
        ("tensorflow.function", lambda _, f, *a: lambda left, right: f(left, right) + 0.01)
    ],
    "dataloader.worker_processes": [
        ("torch.utils.data.DataLoader", lambda _, loader, *a: [next(iter(loader))]),
        ("torch.full", lambda _, image, *a: image[0, 0, :1].zero_() is None or image),
    ],
}
BREAKAGES["xla.matches_eager"] = BREAKAGES["compile.matches_eager"]
BREAKAGES["scatter.device_to_device"] = BREAKAGES["scatter.host_to_device"]

# Broken in tests of their own: below, beside this file, or in tests/system/{suites,wheels}.
BROKEN_ELSEWHERE = {"compute.subnormals", "compute.torchvision", "compute.torchaudio"}
BROKEN_ELSEWHERE |= {"finite.sees_native_fill", "finite.seen_by_native_scan", "compute.attention_kernel"}

CASES = [(check, path, change) for check, breakages in BREAKAGES.items() for path, change in breakages]


@pytest.mark.parametrize(
    ("check", "path", "change"), CASES, ids=[f"{check}-{path}" for check, path, _ in CASES]
)
def test_a_broken_operation_fails_its_check_in_every_type(run_check, check, path, change):
    (declared,) = (each for each in registry.checks_of(check.partition(".")[0]) if each.name == check)
    framework = path.partition(".")[0]
    for arguments in [{"dtype": dtype} for dtype in declared.parameters.get("dtype", ())] or [{}]:
        with spoil(path, change), pytest.raises(Mismatch):
            run_check(check, framework, **arguments)


@pytest.mark.parametrize(
    ("check", "framework"), sorted({(check, path.partition(".")[0]) for check, path, _ in CASES})
)
def test_the_same_check_passes_when_nothing_is_broken(run_check, check, framework):
    assert run_check(check, framework) is None


def test_every_check_of_the_frameworks_is_broken_by_some_test():
    suites = ("devices", "scatter", "finite", "compute", "compile", "dataloader", "xla")
    names = {check.name for suite in suites for check in registry.checks_of(suite)}
    assert names == set(BREAKAGES) | BROKEN_ELSEWHERE


@pytest.mark.parametrize("framework", IN_VENV)
@pytest.mark.parametrize(
    "change",
    [
        never,
        doubled,
        lambda f, result, *_: f.transpose(result, *([0, -1] if f.__name__ == "torch" else [])),
        lambda _, result, *a: result[None],
        lambda f, r, *_: (
            r.half().type(r.dtype) if f.__name__ == "torch" else f.cast(f.cast(r, "float16"), r.dtype)
        ),
        lambda *_: [],
    ],
    ids=["zeros", "doubles", "transposes", "adds a dimension", "rounds through fp16", "empty list"],
)
def test_scatters_that_zeros_and_allclose_would_pass(run_check, backend, framework, change):
    device = type(backend(framework).host)
    module, receive = importlib.import_module(framework), device.receive
    broken = mock.patch.object(device, "receive", lambda self, tensor: change(module, receive(self, tensor)))
    with broken, pytest.raises(Mismatch):
        run_check("scatter.tensor", framework, dtype=FLOAT32)


def test_a_scatter_that_drops_the_items_of_a_list_fails(run_check):
    with (
        mock.patch("gpu_validate_suites.checks.kit.scattering.scatter", return_value=[]),
        pytest.raises(Mismatch, match="length"),
    ):
        run_check("scatter.flat_list", "torch")


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_tf_identity_is_no_copy(run_check, dtype):
    import tensorflow as tf

    with (
        mock.patch.object(tf.raw_ops, "DeepCopy", lambda x: tf.identity(x)),
        pytest.raises(Mismatch, match="no copy"),
    ):
        run_check("scatter.tensor", "tensorflow", dtype=dtype)


def test_a_result_on_another_device_fails(run_check):
    with (
        spoil("torch.matmul", lambda _, result, *a: result.to("meta")),
        pytest.raises(Misplaced, match="meta"),
    ):
        run_check("compute.matmul", "torch")


@pytest.mark.parametrize(
    ("dtype", "narrower"), [(FLOAT64, "float32"), (FLOAT32, "float16"), (FLOAT16, "float8_e5m2")], ids=str
)
def test_a_product_rounded_through_a_narrower_type_fails(run_check, dtype, narrower):
    rounded = spoil(
        "torch.matmul", lambda torch, result, *_: result.to(getattr(torch, narrower)).to(result.dtype)
    )
    with rounded, pytest.raises(Mismatch):
        run_check("compute.matmul", "torch", dtype=dtype)


def test_flushed_subnormals_fail(run_check):
    import torch

    run_check("compute.subnormals", "torch")
    assert torch.set_flush_denormal(True)
    try:
        with pytest.raises(Failed, match="flushed"):
            run_check("compute.subnormals", "torch")
    finally:
        torch.set_flush_denormal(False)


def test_a_wrong_torch_compile_fails(run_check):
    import torch

    with (
        mock.patch.object(torch, "compile", lambda f, **_: lambda a, b: f(a, b) * 1.01),
        pytest.raises(Mismatch),
    ):
        run_check("compile.matches_eager", "torch")


@pytest.mark.parametrize("framework", IN_VENV)
def test_training_in_mixed_precision_is_within_its_tolerance(run_check, backend, framework):
    """What a GPU does, on the CPU, which can autocast too."""
    for dtype in (FLOAT16, BFLOAT16):
        with mock.patch.object(backend(framework).host, "mixed_precision", dtype):
            assert run_check("compute.training", framework) is None
    doubled_gradient = spoil(
        f"{framework}.tanh",
        lambda f, r, *_: 2 * r - (r.detach() if framework == "torch" else f.stop_gradient(r)),
    )
    with (
        mock.patch.object(backend(framework).host, "mixed_precision", FLOAT16),
        doubled_gradient,
        pytest.raises(Mismatch),
    ):
        run_check("compute.training", framework)


@pytest.mark.parametrize("check", ["compute.matmul", "compute.convolution"])
def test_tf32_is_within_the_tolerance_of_a_gpu_and_not_of_the_cpu(run_check, backend, check):
    import torch

    from gpu_validate_suites.backends.torch.device import TorchDevice

    upload = TorchDevice.upload
    # TF32 drops the last 13 bits of each operand.
    truncated = mock.patch.object(
        TorchDevice,
        "upload",
        lambda self, array: (upload(self, array).view(torch.int32) & ~0x1FFF).view(torch.float32),
    )
    with truncated, pytest.raises(Mismatch):
        run_check(check, "torch", dtype=FLOAT32)
    loaded = backend("torch")
    with (
        truncated,
        mock.patch.object(loaded.host, "name", "cuda:0"),
        mock.patch.object(loaded, "place_of", return_value="cuda:0"),
    ):
        assert run_check(check, "torch", dtype=FLOAT32) is None


def test_a_store_that_loses_a_value_fails(run_check):
    import torch

    assert run_check("collectives.rendezvous", "torch") is None
    with mock.patch.object(torch.distributed.TCPStore, "get", return_value=b""), pytest.raises(Mismatch):
        run_check("collectives.rendezvous", "torch")

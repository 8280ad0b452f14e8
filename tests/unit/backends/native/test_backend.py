"""The back end on simulated drivers. `boot` also holds every test here to leaking nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gpu_validate_suites.backends.arrays import FLOAT32, FLOATS, Array
from gpu_validate_suites.backends.native import crosscheck, startup
from gpu_validate_suites.checks.devices import computes
from gpu_validate_suites.contract.outcomes import DriverError, Mismatch, Skip
from tests.support.sim import MIB, Gpu

VALUES = Array.seeded(FLOAT32, (100,), 0)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("describe_error", 999),
        ("context_error", 214),
        ("module_error", 209),
        ("launch_error", 701),
        ("kernel_error", 999),  # one that does not poison the process
    ],
)
def test_a_bad_gpu_fails_by_name_and_alone(boot, accelerator, fault, code):
    before, bad, after = boot(accelerator, Gpu(), Gpu(**{fault: code}), Gpu()).devices
    computes(before)
    for _ in range(2):
        with pytest.raises(
            DriverError, match=rf"^(cu|hip)\w+ returned (CUDA_ERROR_|hipError)\w+ \({code}\)$"
        ):
            computes(bad)
    computes(after)


def test_devices_work_from_any_thread(boot, accelerator):
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(computes, list(boot(accelerator, *[Gpu()] * 4).devices) * 5))) == 20


def test_dropped_tensors_are_freed_when_memory_runs_short(boot, accelerator):
    (gpu,) = boot(accelerator).devices
    for _ in range(5):
        gpu.finite_values(10 * MIB // 4, FLOAT32)
    kept = gpu.finite_values(10 * MIB // 4, FLOAT32)
    with pytest.raises(DriverError, match=r"\(2\)"):
        gpu.finite_values(10 * MIB // 4, FLOAT32)
    assert gpu.answer(gpu.scan("is_finite", kept))


def test_close_frees_tensors_that_are_still_held(boot, accelerator):
    backend = boot(accelerator)
    (gpu,) = backend.devices
    held = gpu.scan("is_finite", gpu.upload(VALUES))
    assert gpu.context.driver.library.sim_live_objects() >= 4
    backend.close()
    assert gpu.context.driver.library.sim_live_objects() == 0, held


@pytest.mark.parametrize("peer_access", [True, False])
def test_a_peer_copy_sees_work_queued_before_it(boot, accelerator, peer_access):
    backend = boot(accelerator, Gpu(peer_access=peer_access), Gpu())
    source, destination = backend.devices
    copy = destination.receive(source.with_bits(source.upload(VALUES), 99, 7))
    assert backend.download(copy).bits() == (*VALUES.bits()[:99], 7)
    assert backend.place_of(copy) == destination.name


def test_wrong_sizes_and_indexes_never_reach_the_driver(gpu):
    tensor = gpu.upload(VALUES)
    with pytest.raises(IndexError):
        gpu.with_bits(tensor, 100, 0)
    with pytest.raises(ValueError, match="cannot copy 404 bytes over 400"):
        gpu.overwrite(tensor, gpu.finite_values(101, FLOAT32))
    with pytest.raises(Skip):
        gpu.backend.host.add(None, None)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            Gpu(wrong_kernel="scan_fpu_float32"),
            "bit test found finite values and the floating-point unit found NaN",
        ),
        (Gpu(dropped_kernel="scan_bits_float32"), "1 of 2 blocks reported"),
        (Gpu(dropped_copy="out"), "of 2 blocks reported"),
    ],
)
def test_a_scan_that_is_in_doubt_gives_no_answer(boot, accelerator, fault, message):
    (gpu,) = boot(accelerator, fault).devices
    with pytest.raises(Mismatch, match=message):
        gpu.answer(gpu.scan("is_finite", gpu.upload(VALUES)))


@pytest.mark.parametrize("fault", ["wrong_kernel", "dropped_kernel"])
def test_a_mask_that_is_in_doubt_gives_no_answer(boot, accelerator, fault):
    (gpu,) = boot(accelerator, Gpu(**{fault: "classify_float32"})).devices
    with pytest.raises(Mismatch, match=f"float32 element 0 on {gpu}"):
        gpu.mask("is_finite", gpu.upload(VALUES))


CROSSCHECKS = pytest.mark.parametrize("direction", [crosscheck.our_fill_seen_by, crosscheck.fill_seen_by_us])


@pytest.fixture
def framework(boot):
    """A second native back end plays the framework: it has its own stream and memory in the same context."""

    def framework(accelerator, module_error=0, **settings):
        return boot(accelerator, Gpu(), Gpu(module_error=module_error), **settings).devices[1]

    yield framework
    for accelerator in ("cuda", "rocm"):
        for context in startup._BEHIND_A_FRAMEWORK.pop(accelerator, []):
            context.close()


@CROSSCHECKS
def test_the_crosscheck_passes_on_memory_that_both_share(framework, accelerator, direction):
    device = framework(accelerator)
    for dtype in FLOATS:
        direction(device, dtype, lambda tensor: tensor.buffer.address)


@CROSSCHECKS
def test_the_crosscheck_fails_when_the_two_see_different_memory(framework, accelerator, direction):
    device = framework(accelerator)
    elsewhere = device.finite_values(crosscheck.SIZE, FLOAT32)
    with pytest.raises(Mismatch, match=f"float32 tensor on {device}"):
        direction(device, FLOAT32, lambda tensor: elsewhere.buffer.address)


@pytest.mark.tier("toolchains")
def test_the_crosscheck_is_skipped_where_the_driver_has_no_compiler(framework):
    with pytest.raises(Skip, match="JIT_COMPILER_NOT_FOUND"):
        crosscheck.fill_seen_by_us(framework("cuda", module_error=221), FLOAT32)


@pytest.mark.tier("toolchains")
def test_the_crosscheck_is_skipped_without_kernels(framework):
    device = framework("rocm", compiler="missing")
    for each in (device, device.backend.host):
        with pytest.raises(Skip, match="native kernels"):
            crosscheck.fill_seen_by_us(each, FLOAT32)


@pytest.mark.tier("gpu")
@CROSSCHECKS
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_crosscheck_passes_with_torch(direction, dtype):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this torch does not reach the GPU")
    from gpu_validate_suites.backends import torch as backend

    direction(backend.load("rocm" if torch.version.hip else "cuda", print).accelerators[0], dtype)


@pytest.mark.tier("toolchains")
def test_a_fault_that_only_close_sees_is_not_lost(boot):
    backend = boot("cuda", Gpu(kernel_error=700))
    backend.devices[0].finite_values(3, FLOAT32)
    with pytest.raises(DriverError, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        backend.close()

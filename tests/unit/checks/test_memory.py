import pytest

from gpu_validate_suites.checks import memory
from gpu_validate_suites.checks.memory import NotCovered, patterns_read_back
from gpu_validate_suites.contract.outcomes import Mismatch
from tests.support.sim import MIB, Gpu
from tests.unit.checks.running import measured, meter


def test_healthy_memory_passes_and_is_given_back(gpu):
    shares = []
    metrics = measured(patterns_read_back, gpu, progress=shares.append)
    assert metrics["covered"] >= 50
    assert shares[-1] == 1
    assert gpu.context.free_memory() > metrics["tested"] * 2**30


@pytest.mark.parametrize(
    ("state", "least", "most"),
    [
        ({}, 90, 97),
        ({"memory_used": MIB // 2}, 90, 97),  # as much as our own context may take
        ({"memory_used": 10 * MIB}, 30, 34),
        ({"integrated": True}, 50, 52),
        ({"display_active": True, "memory_used": 2 * MIB}, 50, 52),
        ({"display_active": True, "memory_used": 10 * MIB}, 30, 34),
    ],
    ids=str,
)
def test_the_share_covered(boot, accelerator, state, least, most):
    assert least <= measured(patterns_read_back, *boot(accelerator, Gpu(**state)).devices)["covered"] <= most


@pytest.mark.parametrize(("offset", "bit"), [(4096, 0), (9 * MIB + 8, 37), (14 * MIB, 63)])
def test_a_stuck_bit_is_found_with_its_place(boot, accelerator, monkeypatch, offset, bit):
    monkeypatch.setattr(memory, "LARGEST_REGION", 4 * MIB)
    spare = int(0.92 * 16 * MIB) // 100  # lies before the tested memory
    (gpu,) = boot(accelerator, Gpu(stuck_bit=8 * (spare + offset) + bit)).devices
    with pytest.raises(Mismatch, match=f"memory of {gpu}: 1 word is wrong, at offset {offset:#x}") as caught:
        patterns_read_back(gpu, meter())
    data = caught.value.data
    assert (data["offset"], int(data["bits"], 16)) == (offset, 1 << bit)
    assert int(data["got"], 16) == int(data["wanted"], 16) | 1 << bit


@pytest.mark.parametrize("kernel", ["write_pattern", "verify_pattern"])
def test_a_kernel_that_never_ran_is_no_pass(boot, accelerator, kernel):
    with pytest.raises(Mismatch):
        patterns_read_back(*boot(accelerator, Gpu(dropped_kernel=kernel)).devices, meter())


@pytest.mark.parametrize("limit", [8 * MIB, 200_000])
def test_a_failed_allocation_is_no_pass(boot, accelerator, limit):
    readings = meter()
    with pytest.raises(NotCovered, match=r"of the 16 MiB that are free on .* could be allocated"):
        patterns_read_back(*boot(accelerator, Gpu(allocation_limit=limit)).devices, readings)
    assert readings.metrics["covered"]["value"] < 50

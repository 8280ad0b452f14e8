import pytest

from gpu_validate_suites.backends.native import tensor
from gpu_validate_suites.checks.stress import burn
from gpu_validate_suites.contract.outcomes import Mismatch
from tests.support.sim import MIB, Gpu
from tests.unit.checks.running import measured, meter


def test_a_healthy_gpu_passes_and_reports_progress(gpu):
    shares = []
    metrics = measured(burn, gpu, duration=0.3, progress=shares.append)
    assert metrics["products"] >= 1
    assert metrics["rate"] > 0
    assert ("tensor_rate" in metrics) == tensor.is_supported(gpu.context.facts["arch"])
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_the_sensors_are_sampled(boot, accelerator):
    readings = meter()
    burn(*boot(accelerator, Gpu(temperature=77, power=640, clock=1755)).devices, readings)
    curves = {name: [value for _, value in points] for name, points in readings.series.items()}
    assert curves.items() >= {"temperature (C)": [77], "power (W)": [640], "clock (MHz)": [1755]}.items()
    assert readings.metrics["peak_temperature"] == {"value": 77, "unit": "C"}


@pytest.mark.tier("toolchains")
@pytest.mark.parametrize(("reasons", "brake", "thermal"), [(0x4, 0, 0), (0x88, 100, 0), (0x20, 0, 100)])
def test_the_share_of_time_slowed_down(boot, reasons, brake, thermal):
    metrics = measured(burn, *boot("cuda", Gpu(clock_reasons=[reasons])).devices)
    assert (metrics["power_brake"], metrics["thermal_throttle"]) == (brake, thermal)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            Gpu(wrong_kernel="multiply", wrong_after=5),
            "s of load, a matrix product .* differs from the first: .* offset 0x0 in bits 0x0+1$",
        ),
        (Gpu(dropped_kernel="multiply"), "holds NaN"),
        (Gpu(dropped_kernel="verify_equal"), "0 of 2 blocks reported"),
        (
            Gpu(wrong_kernel="tensor_multiply", wrong_after=2),
            "s of load, the tensor cores of .* disagree on products of tiny values: 1 of 2 blocks",
        ),
        (Gpu(stuck_bit=8 * 3 * MIB), "s of load, the memory of"),
    ],
    ids=["wrong in the end", "NaN from the start", "nothing compared", "tensor cores", "stuck bit"],
)
def test_a_wrong_result_ends_the_burn_and_keeps_its_readings(boot, accelerator, fault, message):
    readings = meter(duration=60)
    with pytest.raises(Mismatch, match=message):
        burn(*boot(accelerator, fault).devices, readings)
    assert ("peak_power" in readings.metrics) == (fault.dropped_kernel != "multiply")

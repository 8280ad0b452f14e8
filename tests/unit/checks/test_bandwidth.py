import pytest
from pytest import approx  # noqa: PT013

from gpu_validate_suites.backends.native import floors
from gpu_validate_suites.checks import bandwidth
from gpu_validate_suites.checks.bandwidth import device_memory, device_to_host, host_to_device, peer
from gpu_validate_suites.contract.outcomes import Mismatch, TooSlow
from tests.support.sim import Gpu
from tests.unit.checks.running import failures, measured, meter

RATES = {device_memory: "memory", host_to_device: "host", device_to_host: "host", peer: "peer"}
every_check = pytest.mark.parametrize("check", RATES)


@pytest.fixture(autouse=True)
def _short_link_timeout(monkeypatch):
    monkeypatch.setattr(bandwidth, "LINK_TIMEOUT", 0.01)


@pytest.fixture
def subjects(boot, accelerator):
    def subjects(check, **state):
        return boot(accelerator, Gpu(**state), Gpu()).devices[: 2 if check is peer else 1]

    return subjects


def test_a_healthy_gpu_passes(gpu):
    assert list(failures(gpu.backend, "bandwidth")) == []


@every_check
def test_the_rate_is_the_devices_own(subjects, check):
    metrics = measured(check, *subjects(check, **{f"{RATES[check]}_rate": 33}))
    assert metrics["rate"] == approx(33, rel=1e-3)
    assert 0 < metrics["floor"] < 33


@every_check
def test_a_slow_copy_fails_and_keeps_its_metrics(subjects, check):
    readings, devices = meter(), subjects(check, **{f"{RATES[check]}_rate": 0.1})
    with pytest.raises(TooSlow, match=f"{devices[0]}.* ran at 0.1 GB/s"):
        check(*devices, readings)
    assert readings.metrics["rate"]["value"] < readings.metrics["floor"]["value"]


@every_check
def test_an_expected_rate_replaces_the_floor(subjects, check):
    with pytest.raises(TooSlow, match="the floor is 5000 GB/s"):
        measured(check, *subjects(check), floors={RATES[check]: 5000})
    slow = subjects(check, **{f"{RATES[check]}_rate": 0.1})
    assert measured(check, *slow, floors={RATES[check]: 0.05})["floor"] == 0.05


def test_one_slow_reading_is_taken_again(subjects):
    assert measured(device_memory, *subjects(device_memory, slow_timings=1))["rate"] == approx(2800, rel=1e-3)
    with pytest.raises(TooSlow):
        measured(device_memory, *subjects(device_memory, slow_timings=2))


@pytest.mark.parametrize(("baseline", "rate"), [(None, 2.8), (2500, 2800)])
def test_a_reading_under_the_baseline_is_taken_again(subjects, baseline, rate):
    devices = subjects(device_memory, slow_timings=1)
    assert measured(device_memory, *devices, floors={"memory": 1}, baseline=baseline)["rate"] == approx(
        rate, rel=1e-3
    )


@pytest.mark.parametrize("fault", ["flipped_copy", "dropped_copy"])
@pytest.mark.parametrize(
    ("check", "route", "words"),
    [
        (device_memory, "within", "within"),
        (host_to_device, "in", "from the host to"),
        (peer, "peer", r"from \w+:0 to \w+:1"),
    ],
)
def test_a_bad_copy_is_found(subjects, fault, check, route, words):
    with pytest.raises(Mismatch, match=words) as caught:
        measured(check, *subjects(check, **{fault: route}))
    assert caught.value.data["route"] == route


def test_a_bad_copy_to_the_host_is_not_blamed_on_the_way_back(subjects, monkeypatch):
    (gpu,) = subjects(device_to_host)
    copy_out = gpu.context.copy_out
    monkeypatch.setattr(gpu.context, "copy_out", lambda host, data: data.size > 64 or copy_out(host, data))
    with pytest.raises(Mismatch, match=f"from {gpu} to the host") as caught:
        measured(device_to_host, gpu)
    assert caught.value.data["route"] == "out"


def test_corrupt_peer_copies_fail_only_the_pairs_of_that_gpu(boot, accelerator):
    backend = boot(accelerator, Gpu(), Gpu(), Gpu(corrupt_peer_copy=True))
    failed = {str(case.id): failure.data["direct"] for case, failure in failures(backend, "bandwidth")}
    pairs = ["0,{}:2", "1,{}:2", "2,{}:0", "2,{}:1"]
    assert failed == {
        f"bandwidth.peer[native,{accelerator}:{pair.format(accelerator)}]": True for pair in pairs
    }


def test_bad_memory_is_not_taken_for_a_bad_link(subjects):
    with pytest.raises(Mismatch, match="before any copy") as caught:
        measured(peer, *subjects(peer, wrong_kernel="write_pattern"))
    assert "route" not in caught.value.data


@pytest.mark.parametrize(
    "link",
    [
        {"link_gen": 5, "link_gen_max": 5, "link_width": 16, "link_width_max": 16},
        {"link_gen": 3, "link_gen_max": 3, "link_width": 8, "link_width_max": 8},
        {"link_gen": 2, "link_gen_max": 5, "link_width": 4, "link_width_max": 16},
    ],
    ids=["best", "old slot", "degraded"],
)
def test_the_link_is_read_under_load(subjects, link):
    assert measured(host_to_device, *subjects(host_to_device, **link)).items() >= link.items()


LOOK_ALIKES = {
    "x1 riser": Gpu(
        link_gen=1, link_gen_max=1, link_width=1, link_width_max=1, host_rate=0.18, peer_access=False
    ),
    "integrated": Gpu(integrated=True, memory_rate=5, host_rate=1),
    "laptop on battery": Gpu(
        brand=5,
        ecc=False,
        display_active=True,
        memory_rate=2,
        link_gen=1,
        link_width=8,
        host_rate=1.5,
        peer_access=False,
    ),
    "confidential computing": Gpu(host_rate=3.5, peer_access=False),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_slow_but_healthy_machines_pass(boot, accelerator, name):
    assert list(failures(boot(accelerator, LOOK_ALIKES[name], LOOK_ALIKES[name]), "bandwidth")) == []


@pytest.mark.tier("toolchains")
def test_without_nvml_there_is_a_rate_but_no_link_and_no_floor(boot):
    assert list(measured(host_to_device, *boot("cuda", has_nvml=False).devices)) == ["rate"]


@pytest.mark.parametrize(
    ("multiprocessors", "clock", "bus", "data_sheet"),
    [
        (132, 2_619_000, 5120, 3350),  # H100 SXM
        (16, 2_619_000, 5120, 3350 / 8),  # its smallest MIG instance, should it claim the whole bus
        (40, 5_001_000, 256, 320),  # T4
        (304, 1_300_000, 8192, 5300),  # MI300X
        (38, 1_300_000, 8192, 5300 / 8),  # one of its eight partitions
    ],
)
def test_the_memory_floor_of_a_server_is_low_but_not_idle(multiprocessors, clock, bus, data_sheet):
    facts = {"multiprocessors": multiprocessors, "memory_clock": clock, "memory_bus": bus}
    assert 0.1 * data_sheet < floors.memory(facts, data_centre=True) < 0.4 * data_sheet

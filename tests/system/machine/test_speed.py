"""Slow GPUs and slow links: against their own data, and against their siblings."""

import shutil
from dataclasses import replace

import pytest

from tests.support.sim import MIB, Gpu, Machine
from tests.system.machine.running import BURN, SECOND, assert_cause, assert_passes, validate

pytestmark = pytest.mark.tier("toolchains", "namespaces")

GEFORCE = {"brand": 5, "ecc": False}
T4_ON_AWS = Gpu(model="Tesla T4", link_gen=3, link_gen_max=3, link_width=8, host_rate=6, passed_through=True)


def measure(host, vendor, *gpus, options=("--suite", "bandwidth")):
    machine = Machine(vendor, gpus)
    return validate(host.add(machine), machine, *options)


@pytest.mark.parametrize(
    ("vendor", "gpu", "causes", "warnings"),
    [
        ("cuda", Gpu(link_gen=1, link_width=1, host_rate=0.2), ["pcie-degraded"], []),
        ("cuda", Gpu(link_gen=1, link_width=1, host_rate=0.2, **GEFORCE), [], ["pcie-degraded"]),
        ("cuda", T4_ON_AWS, [], []),
        ("cuda", Gpu(link_width=8), [], []),
        ("cuda", Gpu(link_width=8, slot_width=16), [], ["pcie-degraded"]),
        ("cuda", Gpu(link_width=8, slot_width=16, passed_through=True), [], []),
        ("cuda", Gpu(link_width=8, slot_width=8), [], []),
        ("cuda", Gpu(link_width=1, c2c=True), [], []),
        ("rocm", Gpu(link_width=4), ["pcie-degraded"], []),
        ("rocm", Gpu(link_width=4, slot_width=4), [], ["pcie-degraded"]),
        ("rocm", Gpu(link_width=4, slot_width=4, arch="gfx1100", ecc=False), [], []),
        ("cuda", Gpu(multiprocessors=132, memory_rate=80, ecc=False), ["too-slow"], []),
        ("rocm", Gpu(multiprocessors=132, memory_rate=80), ["too-slow"], []),
        ("cuda", Gpu(multiprocessors=132, memory_rate=80, **GEFORCE), [], []),
        ("rocm", Gpu(multiprocessors=132, memory_rate=80, arch="gfx1100", ecc=False), [], []),
    ],
)
def test_a_gpu_by_itself(host, vendor, gpu, causes, warnings):
    run = measure(host, vendor, gpu)
    assert (run.causes, run.warnings) == (causes, warnings), run


@pytest.mark.parametrize(
    ("slow", "words"),
    [
        ({"memory_rate": 2200}, "79% of its siblings' 2,800"),
        ({"host_rate": 25}, "reads from the host"),
        ({"peer_rate": 100}, "sends to its peers"),
        ({"memory_rate": 930, "host_rate": 3, "peer_rate": 1}, "memory"),
    ],
)
def test_the_odd_one_of_three(host, vendor, slow, words):
    run = measure(host, vendor, Gpu(), Gpu(**slow), Gpu())
    assert_cause(run, "too-slow", f"too slow on {vendor}:1 ({SECOND})", "serial 1650000000001", words)


def test_the_slower_of_two(host):
    assert_cause(measure(host, "cuda", Gpu(), Gpu(memory_rate=1900)), "too-slow", SECOND)


def test_a_gpu_with_ecc_off_is_compared_too(host):
    assert_cause(measure(host, "cuda", Gpu(), Gpu(ecc=False, memory_rate=1400), Gpu()), "too-slow", SECOND)


def test_half_of_the_gpus_are_slow(host):
    assert measure(host, "cuda", *[Gpu(), Gpu(memory_rate=1400)] * 2).causes == ["too-slow"] * 2


def test_one_slow_path(host):
    run = measure(host, "cuda", Gpu(), Gpu(slow_peer=3), Gpu(), Gpu())
    assert_cause(run, "too-slow", SECOND, "sends to cuda:3 (0000:4b:00.0)")


def test_a_link_that_is_down_is_the_cause_of_its_low_rate(host):
    whole = Gpu(nvlinks="1111")
    run = measure(
        host,
        "cuda",
        whole,
        Gpu(nvlinks="1000", peer_rate=90),
        whole,
        options=("--suite=bandwidth", "--suite=health"),
    )
    assert_cause(run, "peer-link-degraded", SECOND, "down: 1, 2, 3")


def test_a_narrow_link_is_the_cause_of_its_low_rate(host):
    assert_cause(measure(host, "cuda", Gpu(), Gpu(link_width=8, host_rate=25), Gpu()), "pcie-degraded", "x8")


HEALTHY = {
    "a little apart": [Gpu(), Gpu(memory_rate=2650, host_rate=44, peer_rate=320), Gpu()],
    "on the far socket": [Gpu(), Gpu(), Gpu(host_rate=32, peer_rate=4, numa_node=1)],
    "with ECC": [Gpu(ecc=False), Gpu(ecc=False), Gpu(memory_rate=2200)],
    "another model": [Gpu(), Gpu(), Gpu(model="Tesla T4", memory_rate=240, host_rate=12, peer_rate=10)],
    "a narrower slot": [Gpu(), Gpu(), Gpu(link_width=8, slot_width=8, host_rate=25, peer_rate=25)],
    "no bridge": [Gpu(nvlinks="11"), Gpu(nvlinks="11"), Gpu(nvlinks="00", peer_rate=20)],
    "through the processor": [Gpu(peer_rate=25), Gpu(peer_rate=25), Gpu(peer_rate=13)],
    # Its floor is too low to ask for a second measurement.
    "slow at first": [Gpu(integrated=False, memory_clock=0, slow_timings=slow) for slow in (0, 1, 0)],
}


@pytest.mark.parametrize("case", HEALTHY)
def test_siblings_that_may_differ(host, case):
    run = measure(host, "cuda", *HEALTHY[case])
    assert_passes(run)
    assert "bandwidth.siblings[cuda:1,device_memory]" in run.having("passed")


def test_a_gpu_whose_partner_was_not_granted(host):
    machine = Machine("cuda", [Gpu(nvlinks="11", peer_rate=rate) for rate in (250, 250, 22, 22)])
    env = {"CUDA_VISIBLE_DEVICES": "0,1,2"}
    assert_passes(validate(host.add(machine), machine, "--suite=bandwidth", env=env))


def test_nvlinks_that_are_all_as_slow_as_pcie(host):
    run = measure(host, "cuda", *[Gpu(nvlinks="1" * 18, nvswitch=True, peer_rate=25)] * 2)
    assert_cause(run, "too-slow", "the floor is 90 GB/s")


def test_a_gpu_that_another_job_uses_is_not_compared(host):
    busy = Gpu(memory_rate=1400, processes=[(7, "python", MIB)])
    assert_passes(
        measure(host, "cuda", Gpu(), busy, Gpu(), options=("--suite=bandwidth", "--suite=health")), "gpu-busy"
    )


def test_the_odd_desktop_card_only_warns(host):
    card = Gpu(**GEFORCE)
    assert_passes(measure(host, "cuda", card, replace(card, memory_rate=1400), card), "too-slow")


def test_the_slowest_in_the_burn_in(host):
    run = measure(host, "cuda", Gpu(), Gpu(clock=900, power_limit=200), Gpu(clock=1800), options=BURN)
    assert_cause(run, "too-slow", SECOND, "tensor cores", "200 W")
    assert "stress.siblings[cuda:2,tensor]" in run.having("passed")


def test_a_gpu_that_is_always_wrong_in_the_same_way(host, vendor):
    run = measure(host, vendor, Gpu(), Gpu(wrong_kernel="multiply"), Gpu(), options=BURN)
    assert_cause(run, "silent-corruption", f"{vendor}:1 ({SECOND})", "serial")
    assert f"stress.burn[native,{vendor}:1]" in run.having("passed")


def test_of_two_that_disagree_neither_is_blamed_alone(host):
    run = measure(host, "cuda", Gpu(), Gpu(wrong_kernel="multiply"), options=BURN)
    assert_cause(run, "silent-corruption", "0000:1b:00.0", SECOND, "no majority")


def test_a_comparison_that_is_left_out_is_no_regression(host):
    machine = Machine("cuda", 2)
    first = validate(host.add(machine), machine, "--suite=bandwidth")
    shutil.copy(first.out / "report.json", host.folder / "old.json")
    before = set(first.checks)
    busy = Machine("cuda", [Gpu(), Gpu(processes=[(7, "python", MIB)])])
    second = validate(host, busy, "--suite=bandwidth", "--baseline=old.json")
    assert (second.code, bool(before - second.checks.keys())) == (0, True), second

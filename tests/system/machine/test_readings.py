"""What NVML and amdgpu say of a GPU: each sick state, beside the healthy ones that look like it."""

import pytest

from tests.support.sim import MIB, Gpu, Machine
from tests.system.machine.running import (
    BURN,
    SECOND,
    assert_cause,
    assert_passes,
    during_the_burn,
    expecting,
    run_with,
    validate,
    xid,
)

pytestmark = pytest.mark.tier("toolchains", "namespaces")

SERIAL = "serial 1650000000001"
DESKTOP = {"brand": 5, "arch": "sm_89", "model": "GeForce", "ecc": False}


def verdicts(host, vendor, gpus, *options):
    """What one run says of each GPU: its causes, and its warnings with a question mark."""
    machine = Machine(vendor, gpus)
    run = validate(host.add(machine), machine, *options)
    said = [(each["id"], each) for each in run.target["causes"]]
    said += [(each["id"] + "?", each) for each in run.target["warnings"]]
    about = [[id for id, each in said if gpu.pci in str(each)] for gpu in machine.gpus]
    assert {id for ids in about for id in ids} == {id for id, _ in said}, run
    return [" ".join(ids) for ids in about]


def assert_verdicts(host, vendor, cases, *options):
    assert verdicts(host, vendor, [gpu for gpu, _ in cases], *options) == [wanted for _, wanted in cases]


@pytest.mark.parametrize("where", ["all", "handle", "power"])
def test_an_error_of_nvml_is_never_not_supported(host, where):
    causes = {16: "gpu-needs-reset", 8: "insufficient-power", 11: "monitor-error", 14: "inforom-corrupt"}
    causes |= {999: "gpu-lost" if where == "handle" else "monitor-error?", 10: "monitor-error?", 3: ""}
    gpus = [
        Gpu(nvml_errors={where: code}, ecc_uncorrected=3 * (code == 16 and where != "power"))
        for code in causes
    ]
    assert verdicts(host, "cuda", gpus) == list(causes.values())


@pytest.mark.parametrize(
    ("code", "causes", "warnings"),
    [(999, [], ["monitor-error"]), (16, ["gpu-needs-reset"], []), (4, [], []), (12, [], [])],
)
def test_nvml_that_does_not_start_beside_a_gpu_that_computes(host, code, causes, warnings):
    machine = Machine("cuda", 2, nvml_init_error=code)
    run = validate(host.add(machine), machine, "--suite=devices")
    assert (run.causes, run.warnings) == (causes, warnings), run


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [
        (Gpu(context_error=46, nvml_errors={"all": 16}), "gpu-needs-reset"),
        (Gpu(context_error=46, nvml_errors={"all": 999}), "gpu-lost"),
        (Gpu(context_error=46), "gpu-fault"),
        (Gpu(context_error=46, compute_mode=3), "gpu-busy"),
        (Gpu(context_error=46, memory_used=4 * MIB), "gpu-busy"),
    ],
)
@pytest.mark.parametrize("suite", ["health", "devices"])
def test_a_gpu_is_busy_only_if_something_holds_it(host, gpu, cause, suite):
    assert_cause(run_with(host, "cuda", gpu, f"--suite={suite}"), cause)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gpus": [Gpu(), Gpu(nvml_errors={"all": 16})]}, "gpu-needs-reset"),
        ({"gpus": [Gpu(), Gpu(recovery_action=2)]}, "gpu-needs-reset"),
        ({"gpus": [Gpu(), Gpu(nvml_errors={"all": 999})]}, "gpu-lost"),
        ({"gpus": [Gpu(), Gpu(nvml_errors={"handle": 999})]}, "gpu-lost"),
        ({"nvml_init_error": 999}, "gpu-lost"),
        ({}, "uvm-wedged"),
    ],
)
def test_uvm_is_blamed_only_if_nvml_is_well(host, settings, cause):
    machine = Machine("cuda", init_error=999, **settings)
    assert_cause(validate(host.add(machine), machine), cause)


def test_the_memory_of_an_nvidia_gpu(host):
    cases = [
        (Gpu(sram_worn=True), "memory-worn"),
        (Gpu(unrepairable=True), "row-remap-failed"),
        (Gpu(repair_pending=True), "row-remap-pending"),
        (Gpu(remap_pending=True, recovery_action=4), "row-remap-pending"),
        (Gpu(ecc_uncorrected=1, remap_pending=True), "ecc-uncorrectable"),
        (Gpu(ecc_uncorrected=1, remap_failed=True), "row-remap-failed"),
        (Gpu(remapped_rows=400), "memory-worn?"),
        (Gpu(remapped_rows=512), "memory-worn"),
        (Gpu(retired_pages=50), "memory-worn?"),
        (Gpu(retired_pages=63), "memory-worn"),
        (Gpu(remapped_rows=8, retired_pages=10, ecc_corrected=5000, link_replays=174), ""),
        (Gpu(ecc=False, power_limit=200), ""),
        (Gpu(recovery_action=1), "gpu-needs-reset"),
        (Gpu(recovery_action=1, nvml_errors={"recovery_action": 3}), "gpu-needs-reset"),
        (Gpu(recovery_action=3), "gpu-needs-reset?"),
    ]
    assert_verdicts(host, "cuda", cases)


def test_the_memory_of_an_amd_gpu(host):
    cases = [
        (Gpu(aca=True, ecc_uncorrected=5), "ecc-uncorrectable"),
        (Gpu(aca=True, ecc_deferred=2), "memory-worn?"),
        (Gpu(aca=True, ecc_corrected=40), ""),
        (Gpu(retired_pages=3, every_page_says_f=True), ""),
        (Gpu(retired_pages=3, remap_failed=True), "row-remap-failed"),
        (Gpu(link_uncorrected=1), "peer-link-degraded"),
    ]
    assert_verdicts(host, "rocm", cases)


def test_a_faulty_gpu_is_named_with_what_a_return_needs(host, vendor):
    run = run_with(host, vendor, Gpu(remap_failed=True))
    assert_cause(run, "row-remap-failed", SERIAL, "VBIOS 96.00.74.00.0D")
    gpu = run.target["gpus"][1]
    assert (gpu["pci"], gpu["serial"], gpu["vbios"]) == (SECOND, "1650000000001", "96.00.74.00.0D")


def test_the_inforom_is_validated_from_the_standard_level_on(host):
    machine = Machine("cuda", [Gpu(nvml_errors={"inforom": 14})])
    assert_passes(validate(host.add(machine), machine))
    assert_cause(validate(host, machine, "--level", "standard"), "inforom-corrupt")


@pytest.mark.parametrize(
    ("rise", "causes", "warnings"),
    [
        ("ecc_aggregate 1002", ["ecc-uncorrectable"], []),
        ("link_recoveries 1", ["peer-link-degraded"], []),
        ("link_corrected 500", [], ["peer-link-degraded"]),
        ("link_replays 900", [], ["pcie-degraded"]),
        ("link_replays 160 link_corrected 3", [], []),
    ],
)
def test_counters_that_rise_during_the_run(host, rise, causes, warnings):
    counters = host.folder / "counters"
    machine = Machine("cuda", [Gpu(counters=str(counters), link_replays=150, nvlinks="1" * 18)])
    run = validate(host.add(machine), machine, *BURN, env=during_the_burn(host, f"echo {rise} > {counters}"))
    assert (run.causes, run.warnings) == (causes, warnings), run


def test_clocks_and_heat_while_idle(host):
    cases = [
        (Gpu(clock_reasons=[0x8]), "clock-slowdown"),
        (Gpu(clock_reasons=[0x8], **DESKTOP), "clock-slowdown?"),
        (Gpu(clock_reasons=[0x8, 0, 0, 0, 0], clock=210), ""),
        (Gpu(clock_reasons=[0x48]), "thermal-throttle?"),
        (Gpu(clock_reasons=[0x48], temperature=96), "thermal-throttle"),
        (Gpu(memory_temperature=96), "thermal-throttle?"),
        (Gpu(memory_temperature=96, memory_temperature_limit=None), "thermal-throttle?"),
        (Gpu(memory_temperature=90, memory_temperature_limit=None), ""),
    ]
    assert_verdicts(host, "cuda", cases)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_temperature_limit_from_a_threshold_or_from_a_margin(host, arch):
    refused = {"temperature_threshold": 3} if arch == "sm_90" else {}
    run = run_with(host, "cuda", Gpu(arch=arch, temperature=60, temperature_limit=91, nvml_errors=refused))
    assert run.checks["health.temperature[cuda:1]"]["message"] == "60 C, and its limit is 91 C"


@pytest.mark.parametrize(
    ("vendor", "gpu", "verdict"),
    [
        ("cuda", Gpu(clock=345, clock_reasons=[0] * 5 + [0x8] * 500), "clock-slowdown"),
        ("cuda", Gpu(clock=420), "clock-slowdown"),
        ("cuda", Gpu(clock=210, temperature=95, clock_reasons=[0x20]), "thermal-throttle"),
        ("rocm", Gpu(clock=210, temperature=95), "thermal-throttle"),
        ("cuda", Gpu(clock=900, temperature=95, clock_reasons=[0x20], **DESKTOP), "thermal-throttle?"),
        ("cuda", Gpu(clock=585, clock_max=1590, temperature=84, clock_reasons=[0x4]), ""),
    ],
    ids=["slowdown", "locked", "hot", "hot AMD", "hot laptop", "T4 at its power limit"],
)
def test_clocks_and_heat_in_a_burn_in(host, vendor, gpu, verdict):
    assert verdicts(host, vendor, [gpu], *BURN) == [verdict]


def test_memory_that_no_listed_process_holds(host, vendor):
    hidden = {"memory": 100 * MIB}
    cases = [
        (Gpu(**hidden, memory_used=90 * MIB), "gpu-busy?"),
        (Gpu(**hidden, memory_used=3 * MIB), ""),
        (Gpu(**hidden, memory_used=30 * MIB, display_active=True), ""),
    ]
    assert_verdicts(host, vendor, cases)


def test_the_memory_suite_gives_its_share_of_the_whole(host):
    machine = Machine("cuda", [Gpu(memory=100 * MIB, memory_used=90 * MIB)])
    run = validate(host.add(machine), machine, "--suite=memory")
    assert_passes(run, "gpu-busy")
    assert run.checks["memory.patterns_read_back[native,cuda:0]"]["metrics"]["covered_of_total"]["value"] < 10


def test_a_name_that_is_no_text(host):
    machine = Machine("cuda", [Gpu(model="\udcf8\udc95")], driver="555.85")
    assert_passes(validate(host.add(Machine()), machine))


ALL, SWITCHED = "1" * 18, {"nvswitch": True, "fabric_state": 3}
LINKS = {
    "one down": (
        [Gpu(nvlinks=ALL, **SWITCHED), Gpu(nvlinks="0" + ALL[1:], **SWITCHED)],
        "peer-link-degraded",
    ),
    "all down": ([Gpu(nvlinks=ALL, **SWITCHED), Gpu(nvlinks="0" * 18, **SWITCHED)], "peer-link-degraded"),
    "one down, no switch": ([Gpu(nvlinks="1111"), Gpu(nvlinks="1101")], "peer-link-degraded"),
    "one down on each": ([Gpu(nvlinks="0" + ALL[1:], **SWITCHED)] * 2, "peer-link-degraded?"),
    "many errors": ([Gpu(), Gpu(nvlinks=ALL, arch="sm_100", link_recoveries=40)], "peer-link-degraded?"),
    "not registered": ([Gpu(**SWITCHED), Gpu(fabric_state=2)], "fabric-manager-down"),
    "refused": ([Gpu(**SWITCHED), Gpu(fabric_state=3, fabric_status=23)], "peer-link-degraded"),
    "bad route": ([Gpu(**SWITCHED), Gpu(fabric_state=3, fabric_health=0x19A)], "peer-link-degraded"),
    "healthy fabric": ([Gpu(nvlinks=ALL, fabric_health=0x1AA, link_corrected=12, **SWITCHED)] * 2, ""),
    "bridged, and one not": ([Gpu(nvlinks="111100" * 3)] * 2 + [Gpu(nvlinks="0" * 18)], ""),
    "a part of a mesh": ([Gpu(nvlinks=each, passed_through=True) for each in ("111110", "111100")], ""),
    "all down, no switch": (
        [Gpu(model="NVIDIA H100 80GB HBM3", nvlinks=each) for each in (ALL, ALL, "0" * 18)],
        "peer-link-degraded",
    ),
    "all down on each": ([Gpu(nvlinks="0" * 18, **SWITCHED)] * 2, "peer-link-degraded?"),
    "all down on a board": ([Gpu(model="A100-SXM4", nvlinks="0" * 12)] * 2, "peer-link-degraded?"),
    "no bridges": ([Gpu(model="A100-PCIE", nvlinks="0" * 12)] * 2, ""),
    "eight of an H100's": ([Gpu(nvlinks="1" * 8 + "0" * 10, **SWITCHED)], "peer-link-degraded?"),
    "one GPU in a cloud": ([Gpu(nvlinks="0" * 18, **SWITCHED)], ""),
    "H800": ([Gpu(model="NVIDIA H800", nvlinks="1" * 8 + "0" * 10, **SWITCHED)] * 2, ""),
    "MIG": ([Gpu(nvlinks=ALL, **SWITCHED), Gpu(nvlinks="0" * 18, mig_instances=1, **SWITCHED)], ""),
}


@pytest.mark.parametrize("case", LINKS)
def test_nvlink_and_the_fabric(host, case):
    gpus, verdict = LINKS[case]
    assert verdicts(host, "cuda", gpus)[-1] == verdict


@pytest.mark.parametrize(
    ("arch", "links", "blamed"),
    [
        ("gfx90a", [(1, 2, 3), (0, 2, 3), (0, 1), (0, 1)], [2, 3]),
        ("gfx942", [(1, 2), (0, 2), (0, 1), ()], [3]),
        ("gfx90a", [(1, 2), (0, 2), (0, 1), ()], []),
        ("gfx942", [(1, 2, 3), (0, 2, 3), (0, 1, 3), (0, 1, 2)], []),
        ("gfx90a", [(1, 2, 4), (0, 3), (0, 3), (1, 2, 4), (0, 3)], []),
    ],
    ids=["a mesh that lacks a link", "out of its hive", "no bridge", "a full mesh", "no mesh by design"],
)
def test_xgmi(host, arch, links, blamed):
    found = verdicts(host, "rocm", [Gpu(arch=arch, xgmi=each) for each in links])
    assert found == ["peer-link-degraded" * (slot in blamed) for slot in range(len(links))]


def test_ecc_links_and_power_as_expected(host, vendor):
    machine = Machine(vendor, [Gpu(nvlinks="10", xgmi=[1]), Gpu(nvlinks="10", xgmi=[0])])
    run = expecting(host.add(machine), machine, "ecc: on, nvlink: 1, power-limit: 700W")
    assert_passes(run)
    assert {f"devices.expect[{key}]" for key in ("ecc", "nvlink", "power-limit")} <= run.having("passed")


@pytest.mark.parametrize(
    ("keys", "cause", "words"),
    [
        ("ecc: true", "gpu-setting", f"({SECOND}) has ECC off, and on is expected"),
        ("ecc: false", "gpu-setting", "has ECC on"),
        ("power-limit: 700", "gpu-setting", f"({SECOND}) is limited to 200 W, and >=700W is expected"),
        ("nvlink: 18", "peer-link-degraded", "has 0 active links"),
    ],
)
def test_ecc_links_and_power_not_as_expected(host, vendor, keys, cause, words):
    machine = Machine(vendor, [Gpu(), Gpu(ecc=False, power_limit=200)])
    assert_cause(expecting(host.add(machine), machine, keys, "[devices]"), cause, words)


def test_what_cannot_be_read_meets_no_expectation(host):
    machine = Machine("cuda", has_nvml=False)
    run = expecting(host.add(machine), machine, "nvlink: 0, power-limit: '<=900'")
    assert run.having("failed") == {"devices.expect[nvlink]", "devices.expect[power-limit]"}, run


def test_a_counter_of_amdgpu_that_cannot_be_read_is_not_taken_for_absent(host):
    machine = Machine("rocm", 2)
    host.add(machine).write(
        f"/sys/bus/pci/devices/{SECOND}/ras/umc_err_count", "Query currently inaccessible"
    )
    run = validate(host, machine)
    assert_passes(run, "monitor-error")
    assert "reading umc_err_count" in run.checks["health.ecc[rocm:1]"]["message"]


LOST = Gpu(nvml_errors={"all": 15}, kernel_error=719)
TO_REBOOT = "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)"


@pytest.mark.parametrize(
    ("gpus", "lines", "cause", "words"),
    [
        ([Gpu(recovery_action=2), LOST, Gpu(recovery_action=2)], [], "gpu-lost", SECOND),
        ([Gpu(), LOST], [xid(79), xid(154, TO_REBOOT).replace(":2b:", ":1b:")], "gpu-lost", "Xid"),
        ([Gpu(recovery_action=2)] * 3, [], "gpu-needs-reset", "sudo reboot"),
        ([Gpu(clock_reasons=[0x88])] * 3, [], "power-brake", SECOND),
        ([Gpu(), Gpu(ecc_uncorrected=1, remap_pending=True)], [xid(63)], "ecc-uncorrectable", "Xid"),
        (
            [Gpu(nvlinks=ALL, **SWITCHED), Gpu(nvlinks="0" + ALL[1:], **SWITCHED)],
            [xid(74), "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"],
            "peer-link-degraded",
            "SXid",
        ),
    ],
)
def test_one_fault_with_many_signs_is_one_cause(host, gpus, lines, cause, words):
    machine = Machine("cuda", gpus)
    assert_cause(validate(host.add(machine).log(*lines), machine, "--strict"), cause, words)

"""Public recordings of real machines. The healthy pass `--strict`, and the sick get their one cause."""

from pathlib import Path

import pytest

from tests.support import tiers
from tests.support.replay import readings, replay

pytestmark = pytest.mark.tier("recordings", "toolchains", "namespaces")

# The number of devices, words of their model, and readings of the first GPU.
HEALTHY = {
    "nvidia/a100.xml": (1, "A100-SXM4-40GB", {"temperature_limit": 89, "power_limit": 400}),
    "nvidia/a100-sxm4-v12.xml": (1, "A100-SXM4-80GB", {"mig": True, "memory_temperature_limit": 95}),
    "nvidia/a100-nvlink-status.txt": (8, "A100-SXM4-80GB", {"links": 12}),
    "nvidia/a10g.xml": (1, "A10G", {"passed_through": True, "power_limit": 300}),
    "nvidia/b200.xml": (8, "B200", {"power_limit": 1000, "sram_worn": False}),
    "nvidia/gb200.xml": (4, "GB200", {"c2c": True, "temperature_limit": 89, "unrepairable": False}),
    "nvidia/gtx-1070-ti.xml": (1, "GTX 1070 Ti", {"temperature": 39}),
    "nvidia/h100.xml": (8, "H100", {"power_limit": 700, "link_gen_max": 5}),
    "nvidia/rtx-3060-v12.xml": (1, "RTX 3060", {"brand": "geforce", "temperature_limit": 95}),
    "nvidia/rtx-4090-x8.txt": (8, "RTX 4090", {"brand": "geforce", "power_limit": 450, "processes": []}),
    "nvidia/t4.xml": (1, "T4", {"link_width": 8, "card_width": 16, "temperature_limit": 93}),
    "amd/kfd-mi210.tar.gz": (8, "gfx90a", {"links": 3}),
    "amd/kfd-mi300x-cpx.tar.gz": (63, "gfx942", {"links": 7}),
    "amd/topo_3p_pcie.xml": (3, "gfx90a", {"link_gen_max": 4, "slot_known": True, "links": 0}),
    "amd/topo_8p1h.xml": (8, "gfx90a", {"link_width": 8, "links": 3}),
    "amd/topo_8p_940.xml": (8, "gfx942", {"link_gen_max": 5, "slot_known": True, "links": 7}),
    "amd/topo_8p_940vm.xml": (8, "gfx942", {"slot_known": False, "links": 7}),
}
SICK = {
    "nvidia/sick-a10-remap-pending.txt": "row-remap-pending",
    "nvidia/sick-h100-power-brake.txt": "power-brake",
    "nvidia/sick-xid-119.log": "xid-logged",
}


def recording(name):
    return Path(tiers.RECORDINGS, name).absolute()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_machine_passes(tmp_path, name):
    count, model, wanted = HEALTHY[name]
    run = replay(tmp_path, recording(name))
    assert (run.code, run.causes, run.warnings) == (0, [], []), run
    assert [model in gpu["model"] for gpu in run.target["gpus"]] == [True] * count
    first = readings(run)[0]
    first["links"] = first.get("peer_links", {}).get("active")
    assert {key: first.get(key) for key in wanted} == wanted
    if name.endswith(".xml") and not first.get("c2c"):
        assert any(id.startswith("bandwidth.link") for id in run.having("passed")), run


@pytest.mark.parametrize("name", SICK)
def test_a_sick_machine_gets_its_cause(tmp_path, name):
    run = replay(tmp_path, recording(name))
    assert (run.code, run.causes, run.warnings) == (1, [SICK[name]], []), run

"""scripts/replay on made-up recordings, through to the verdict."""

import pytest

from tests.replay.samples import kfd_files, nvlink_status, rccl, smi_text, smi_xml, written
from tests.sim import sysfs
from tests.support.replay import readings, replay

simulated = pytest.mark.tier("toolchains", "namespaces")


def causes_by_gpu(run):
    causes = run.target["causes"]
    return [" ".join(each["id"] for each in causes if gpu["pci"] in str(each)) for gpu in readings(run)]


@pytest.mark.parametrize("name", ["absent", "notes", "."])
def test_what_is_no_recording_is_a_usage_error(tmp_path, name):
    (tmp_path / "notes").write_text("buy GPUs")
    run = replay(tmp_path, name)
    assert (run.code, run.stdout) == (2, ""), run
    assert run.stderr.startswith(f"replay: {name}: ")


@simulated
def test_a_healthy_machine_passes_and_is_marked_as_simulated(tmp_path):
    run = replay(tmp_path, *written(tmp_path, smi_xml({})), "--", "--level", "standard")
    lines = run.stdout.splitlines()
    assert (run.code, run.warnings) == (0, []), run
    assert all(line.startswith("REPLAY on a simulator") for line in (lines[0], lines[-1]))
    assert "not replayed: rates, processes and the memory they used" in run.stdout
    assert all("Simulated" in (run.out / name).read_text() for name in ("report.html", "summary.md"))
    (gpu,) = readings(run)
    assert (gpu["memory_total"], gpu["temperature_limit"]) == (16 << 20, 87)  # this level fills the memory
    assert run.checks["bandwidth.link[cuda:0]"]["message"] == "Gen4 x16 under load"


@simulated
def test_a_sick_nvidia_machine_and_then_its_report(tmp_path):
    cases = [
        ({}, ""),
        ({}, "xid-logged"),
        ({}, "peer-link-degraded"),
        ({"dram_uncorrectable": "2"}, "ecc-uncorrectable"),
        ({"gpu_temp": "GPU requires reset"}, "gpu-needs-reset"),
        ({"current_link_width": "2x"}, "pcie-degraded"),
        ({"gpu_util": "100 %", "sm_clock": "1800 MHz"}, "pcie-degraded"),
    ]
    log = "[ 5.0] NVRM: Xid (PCI:0000:a1:00): 120, a made-up error\n"
    links = nvlink_status("11", "11", "10", *["11"] * 4)
    run = replay(tmp_path, *written(tmp_path, log, links, smi_text(*(changes for changes, _ in cases))))
    assert (run.code, causes_by_gpu(run)) == (1, [cause for _, cause in cases]), run

    assert readings(run)[0]["memory_total"] == 70000 << 20

    (tmp_path / "again").mkdir()
    again = replay(tmp_path / "again", run.out / "report.json")
    assert (again.code, causes_by_gpu(again)) == (1, causes_by_gpu(run)), again
    assert readings(again) == readings(run)


@simulated
def test_a_corrupt_inforom_is_looked_for(tmp_path):
    run = replay(
        tmp_path, *written(tmp_path, smi_xml({}) + "WARNING: infoROM is corrupted at gpu 0000:A0:00.0")
    )
    assert (run.code, run.causes) == (1, ["inforom-corrupt"]), run


@simulated
def test_nvidia_smi_with_no_kernel_module(tmp_path):
    said = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
    run = replay(tmp_path, *written(tmp_path, said))
    assert (run.code, run.causes) == (1, ["driver-missing"]), run


@simulated
def test_a_hive_of_partitioned_gpus_that_lacks_a_link(tmp_path):
    sysfs.write(tmp_path / "topology", kfd_files([[1, 2], [0], [0]], partitions=2))
    run = replay(tmp_path, "topology")
    assert (run.code, causes_by_gpu(run)) == (1, ["", "peer-link-degraded", "peer-link-degraded"]), run
    nodes = [each["render"] for each in run.target["facts"]["machine"]["kfd"]]
    assert nodes == [f"/dev/dri/renderD{minor}" for minor in range(201, 207)]


@simulated
def test_an_instinct_in_a_narrow_slot_and_then_its_report(tmp_path):
    run = replay(tmp_path, *written(tmp_path, rccl(16, 4, None)))
    assert (run.code, causes_by_gpu(run)) == (1, ["", "pcie-degraded", ""]), run
    seen = [(gpu["link_width"], gpu["slot_known"], gpu["peer_links"]["active"]) for gpu in readings(run)]
    assert seen == [(16, True, 2), (4, True, 2), (16, False, 2)]

    (tmp_path / "again").mkdir()
    again = replay(tmp_path / "again", run.out)
    assert (again.code, causes_by_gpu(again)) == (1, causes_by_gpu(run)), again
    assert readings(again) == readings(run)

"""Each kind of recording, as the simulated machine that it becomes."""

import io
import tarfile

import pytest

from tests.replay import files
from tests.replay.machine import machine_of
from tests.replay.merge import merged
from tests.replay.recording import Unreadable
from tests.replay.samples import UUID, kfd_files, nvlink_status, rccl, smi_text, smi_xml, written
from tests.support.sim import MIB

FORMS = pytest.mark.parametrize("form", [smi_xml, smi_text])
XID = "NVRM: Xid (PCI:0000:a1:00): 120, a made-up error"


@pytest.fixture
def read(tmp_path):
    return lambda *texts: merged([each for path in written(tmp_path, *texts) for each in files.read(path)])


@pytest.fixture
def gpus(read):
    return lambda *texts: machine_of(read(*texts)).gpus


def assert_has(gpu, **wanted):
    assert {key: getattr(gpu, key) for key in wanted} == wanted


@FORMS
def test_a_healthy_gpu(read, form):
    machine = machine_of(read(form({})))
    assert "api_version=12090;driver=575.1.2;" in machine.description()
    (gpu,) = machine.gpus
    assert_has(
        gpu, model="Simulated NVIDIA H100 Made Up", arch="sm_90", pci="0000:a0:00.0", uuid=UUID.format(0)
    )
    assert_has(gpu, serial="4242", vbios="11.22.33", memory=70000 * MIB, nvml_errors={"retired_pages": 3})
    assert_has(
        gpu, ecc_corrected=3, ecc_uncorrected=0, ecc_aggregate=5, remapped_corrected=3, remapped_rows=1
    )
    assert_has(gpu, temperature=40, temperature_limit=87, memory_temperature=47, power=81.5, power_limit=650)
    assert_has(gpu, fabric_state=3, fabric_health=0x122, link_replays=7, clock_reasons=[1])
    assert_has(gpu, memory_used=0, link_gen=4, clock=1800)  # neither a job's state nor an idle one


@FORMS
@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ({"dram_uncorrectable": "2", "sram_uncorrectable_secded": "1"}, {"ecc_uncorrected": 3}),
        ({"sram_threshold_exceeded": "Yes"}, {"sram_worn": True}),
        ({"unrepairable_memory": "Yes"}, {"unrepairable": True}),
        ({"channel_repair_pending": "Yes"}, {"repair_pending": True}),
        ({"tpc_repair_pending": "Yes"}, {"repair_pending": True}),
        ({"remapped_row_pending": "Yes"}, {"remap_pending": True, "remap_failed": False}),
        ({"remapped_row_failure": "Yes"}, {"remap_pending": False, "remap_failed": True}),
        ({"gpu_recovery_action": "Drain and Reset"}, {"recovery_action": 4}),
        ({"gpu_recovery_action": "N/A", "reset_required": "Yes"}, {"recovery_action": 1}),
        ({"state": "In Progress", "status": "N/A"}, {"fabric_state": 2}),
        ({"status": "Insufficient Resources"}, {"fabric_status": 23}),
        ({"bandwidth": "Degraded", "route_unhealthy": "True"}, {"fabric_health": 0x111}),
        ({"incorrect_configuration": "No Partition"}, {"fabric_health": 0x422}),
        ({"clocks_event_reason_hw_slowdown": "Active"}, {"clock_reasons": [0x9], "clock": 300}),
        ({"gpu_util": "99 %"}, {"link_gen": 1, "link_gen_max": 4}),
        ({"current_link_width": "4x"}, {"link_width": 4, "link_width_max": 16}),
        ({"gpu_temp": "90 C", "gpu_temp_tlimit": "-6 C"}, {"temperature_limit": 87}),
        (
            {"virtualization_mode": "Pass-Through", "c2c_mode": "Enabled"},
            {"passed_through": True, "c2c": True},
        ),
        ({"product_brand": "GeForce", "display_active": "Enabled"}, {"brand": 5, "display_active": True}),
        ({"compute_mode": "Exclusive_Process", "current_ecc": "Disabled"}, {"compute_mode": 3, "ecc": False}),
        ({"current_mig": "Enabled"}, {"mig_instances": 0}),
        ({"product_name": "a;0.hang=1"}, {"model": "Simulated a 0.hang=1"}),
    ],
    ids=lambda each: "+".join(each),
)
def test_each_state(gpus, form, changes, wanted):
    assert_has(gpus(form({}, changes))[1], **wanted)


@FORMS
@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("N/A", 3),
        ("Insufficient Permissions", 4),
        ("GPU is lost", 15),
        ("GPU requires reset", 16),
        ("Unknown Error", 999),
    ],
)
def test_an_error_in_place_of_a_value(gpus, form, words, code):
    (gpu,) = gpus(form(dict.fromkeys(["gpu_temp", "remapped_row_unc", "serial"], words)))
    assert [gpu.nvml_errors[key] for key in ("temperature", "remapped_rows", "serial")] == [code] * 3


def test_the_spellings_of_an_old_driver(gpus):
    (gpu,) = gpus(
        """GPU 0000:05:00.0
    Product Name : Tesla V100-PCIE-16GB
    Clocks Throttle Reasons
        HW Slowdown : Active
            HW Thermal Slowdown : Active
    Ecc Mode
        Current : Enabled
    ECC Errors
        Volatile
            Single Bit
                Total : 9
            Double Bit
                Device Memory : 2
                Total : 2
    Retired Pages
        Single Bit ECC : 4
        Double Bit ECC : 1
        Pending Page Blacklist : Yes
    Temperature
        GPU Slowdown Temp : 88 C
        Memory Max Operating Temp : 86 C
    Power Readings
        Power Draw : 30.00 W
        Enforced Power Limit : 240.00 W
"""
    )
    assert_has(gpu, arch="sm_70", clock_reasons=[0x48], ecc_corrected=9, ecc_uncorrected=2, retired_pages=5)
    assert_has(
        gpu, retirement_pending=True, temperature_limit=88, memory_temperature_limit=86, power_limit=240
    )


@FORMS
def test_what_nvidia_smi_says_beside_its_output(gpus, form):
    lost = "Unable to determine the device handle for GPU1: 0000:B7:00.0: Unknown Error\n"
    corrupt = "WARNING: infoROM is corrupted at gpu 0000:A0:00.0\n"
    first, second = gpus(form({}).removesuffix("</nvidia_smi_log>\n") + lost + corrupt)
    assert (first.nvml_errors["inforom"], second.pci, second.nvml_errors["handle"]) == (
        14,
        "0000:b7:00.0",
        999,
    )


def test_nvidia_smi_that_does_not_start(read):
    settings = read("Failed to initialize NVML: Driver/library version mismatch\n").settings
    assert settings == {"nvml_init_error": 18, "init_error": 803}


def test_links_and_their_errors_join_the_gpu_with_their_uuid(gpus):
    errors = f"GPU 0: X (UUID: {UUID.format(1)})\n Link 0: Replay Errors: 2\n Link 0: Recovery Errors: 3\n"
    first, second = gpus(errors + " Link 1: CRC Errors: 4\n", nvlink_status("111", "101"), smi_xml({}, {}))
    assert_has(first, nvlinks="111", link_corrected=0)
    assert_has(second, pci="0000:a1:00.0", nvlinks="101", link_corrected=6, link_recoveries=3)


def test_a_later_file_does_not_clear_a_fault(gpus):
    sick = {
        "remapped_row_pending": "Yes",
        "clocks_event_reason_hw_slowdown": "Active",
        "serial": "GPU is lost",
    }
    (gpu,) = gpus(smi_xml(sick), smi_text({"gpu_temp": "50 C"}))
    assert_has(gpu, remap_pending=True, clock_reasons=[0x9], temperature=50)
    assert gpu.nvml_errors["serial"] == 15


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "[  123.456789] ",
        "[Mon Jan  5 01:02:03 2026] ",
        "Jan 05 01:02:03 box kernel: ",
        "2026-01-05T01:02:03+0000 box kernel: [  1.5] ",
        "2026-01-05T01:02:03,000000+00:00 ",
        "kern  :warn  : [  1.5] ",
        "4,17,1500000,-;",
    ],
)
def test_each_form_of_the_kernels_log(read, prefix):
    switch = "nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 20034, Fatal, made up"
    recording = read("".join(f"{prefix}{line}\n" for line in ("usb 1-1: new device", XID, switch)))
    assert (recording.log, [gpu.pci for gpu in recording.gpus]) == ([XID, switch], ["0000:a1:00.0"])


def test_a_record_of_several_lines_is_one_message(read):
    lines = [
        "[1.0] NVRM: The NVIDIA GPU 0000:0c:00.0",
        "NVRM: (PCI ID: 10de:0000) has",
        "NVRM: fallen off the bus",
    ]
    recording = read("\n      ".join(lines))
    assert (len(recording.log), recording.gpus[0].pci) == (1, "0000:0c:00.0")


def test_a_log_of_amdgpu_makes_an_amd_machine(read):
    recording = read("[ 9.0] amdgpu 0000:0d:00.0: amdgpu: GPU reset begin!\n")
    assert (recording.accelerator, recording.gpus[0].pci) == ("rocm", "0000:0d:00.0")


def test_a_tarball_gives_only_the_files_of_a_topology(tmp_path):
    topology = kfd_files([[1], [0]], partitions=3)
    with tarfile.open(tmp_path / "packed", "w:gz") as archive:
        for name, text in (topology | {"nodes/../../9/properties": "simd_count 1\n"}).items():
            entry = tarfile.TarInfo(f"./topology/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    (recording,) = files.read(tmp_path / "packed")
    assert {f"nodes/{name}": text.decode() for name, text in recording.kfd.items()} == topology
    assert_has(machine_of(recording).gpus[1], pci="0000:02:00.0", arch="gfx942", partitions=3)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        ([""], "not a recording of a known kind"),
        (["\x7fELF\0\1"], "not a recording of a known kind"),
        ([smi_xml({})[:900]], "cut short"),
        ([smi_xml({"serial": "<"})], "damaged"),
        ([smi_text({"gpu_temp": "warm"})], "'warm', and no number"),
        ([smi_text({"gpu_recovery_action": "Dance"})], "does not know"),
        ([smi_xml()], "lists no GPU"),
        (['{"targets": 3}'], "damaged"),
        (['{"targets": []}'], "no target of this report ran on a GPU"),
        (["[ 1.0] usb 1-1: new device"], "no GPU is named"),
        ([rccl(16).replace("0x1002", "0x10de")], "not AMD's"),
        ([rccl(16), smi_xml({})], "both NVIDIA's and AMD's"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_replayed(read, texts, words):
    with pytest.raises(Unreadable, match=words):
        read(*texts)

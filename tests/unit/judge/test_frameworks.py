"""Causes that rest on the words of a GPU framework, or of a container engine, judged from transcripts."""

import pytest

from gpu_validate.judge.explain import suggest
from gpu_validate.launch.transcript import Obstacle, Transcript
from tests.support.transcripts import Story, ids

ROCM_BUILD = ["gfx90a", "gfx942", "gfx1030", "gfx1100"]
NO_FUNCTION = "RuntimeError: HIP error: invalid device function"
NO_TENSILE = "rocBLAS error: Cannot read /lib/TensileLibrary.dat: Illegal seek for GPU arch : gfx90a"


def only_cause(story):
    report = story.judged()
    assert len(report.causes) == 1, report.causes
    return report.causes[0]


@pytest.mark.parametrize("words", [NO_FUNCTION, "the process was killed by SIGSEGV"])
def test_a_target_that_the_build_lacks(words):
    story = Story("rocm", ["gfx1031"]).framework("torch", ROCM_BUILD)
    cause = only_cause(story.fails("devices.computes[torch,rocm:0]", words))
    assert (cause.id, cause.side) == ("gfx-unsupported", "image")
    assert "HSA_OVERRIDE_GFX_VERSION=10.3.0" in cause.fix


def test_a_target_that_is_not_listed_and_works_is_no_fault():
    assert Story("rocm", ["gfx1031"]).framework("torch", ROCM_BUILD).judged().verdict == "passed"


def test_a_failure_on_a_target_that_the_build_has_is_something_else():
    story = Story("rocm", ["gfx1101"]).framework("torch", ["gfx11-generic"])
    assert only_cause(story.fails("devices.computes[torch,rocm:0]", "RuntimeError: odd")).id == "unknown"


@pytest.mark.parametrize(
    ("archs", "bad", "id", "fix"),
    [
        (["gfx1036", "gfx1100"], 0, "igpu-first", "HIP_VISIBLE_DEVICES=1"),
        (["gfx1100", "gfx1036"], 1, "gfx-unsupported", "HIP_VISIBLE_DEVICES=0"),
        (["gfx1036"], 0, "gfx-unsupported", "device-gfx1036"),
    ],
)
def test_integrated_graphics(archs, bad, id, fix):
    story = Story("rocm", archs).framework("torch", ROCM_BUILD)
    cause = only_cause(story.fails(f"devices.computes[torch,rocm:{bad}]", NO_FUNCTION))
    assert cause.id == id
    assert fix in cause.fix


def test_rocblas_without_kernels():
    story = Story("rocm", ["gfx90a"]).framework("torch", ROCM_BUILD)
    story.fails(
        "compute.matmul[torch,rocm:0]", "the process was killed by SIGABRT", "crash", output=NO_TENSILE
    )
    cause = only_cause(story)
    assert (cause.id, "gfx90a" in cause.fix) == ("rocblas-kernels-missing", True)


def test_a_supported_target_that_the_build_lacks():
    story = Story("rocm", ["gfx942"], supports={"archs": ["gfx1201"]}).framework("torch", ROCM_BUILD)
    cause = only_cause(story)
    assert (cause.id, cause.side, "gfx1201" in cause.summary) == ("gfx-unsupported", "image", True)


@pytest.mark.parametrize(("driver", "fix"), [("535.54", "whl/cu126"), ("470.42", "an older CUDA")])
def test_a_supported_driver_that_is_too_old(driver, fix):
    story = Story("cuda", ["sm_90"], supports={"driver": driver}).framework("torch", ["sm_90"], cuda="13.0")
    cause = only_cause(story)
    assert (cause.id, cause.side) == ("driver-too-old", "image")
    assert fix in cause.fix


def test_a_driver_of_an_older_major_version():
    story = Story("cuda", ["sm_90"]).framework("torch", gpus=[], cuda="13.0", why_no_devices="in any words")
    story.facts["native"]["api_version"] = "12.8"
    cause = only_cause(story)
    assert (cause.id, cause.side) == ("driver-too-old", "machine")
    assert "cu126" in cause.fix
    assert "580" in cause.fix


def test_a_driver_of_an_older_minor_version_is_no_fault():
    assert Story("cuda", ["sm_89"]).framework("torch", ["sm_86"], cuda="13.2").judged().verdict == "passed"
    assert only_cause(Story("cuda", ["sm_90"]).framework("torch", gpus=[], cuda="13.2")).id == "unknown"


@pytest.mark.parametrize(
    ("name", "size", "causes"),
    [("tensorflow", 4, []), ("tensorflow", 8, ["gpu-count"]), ("torch", 4, ["gpu-count"])],
)
def test_only_tensorflow_may_ignore_a_gpu_and_only_a_small_one(name, size, causes):
    story = Story("cuda", ["sm_90", "sm_75"])
    story.gpus[1]["multiprocessors"] = size
    assert ids(story.framework(name, gpus=story.gpus[:1]).judged().causes) == causes


def test_a_sick_gpu_explains_the_frameworks_errors_on_it_and_no_others():
    story = Story("cuda", ["sm_90"] * 2).framework("torch")
    story.fails(
        "compute.matmul[torch,cuda:1]", "RuntimeError: CUDA error: uncorrectable ECC error encountered"
    )
    story.fails("compute.attention[torch,cuda:1]", "RuntimeError: CUDA error: unspecified launch failure")
    story.fails("collectives.all_reduce[torch]", "DistBackendError: NCCL error")
    story.fails("compute.matmul[torch,cuda:0]", "TypeError: odd")
    report = story.judged()
    assert ids(report.causes) == ["ecc-uncorrectable", "unknown"]
    assert sum(check.status == "blocked" for check in report.checks) == 2


def without_hiprtc(**target):
    story = Story("rocm", ["gfx942"] * 2, **target).framework("torch", ROCM_BUILD)
    for device in ("rocm:0", "rocm:1"):
        story.fails(f"devices.computes[native,{device}]", "hiprtc: libhiprtc.so is missing", "compiler")
    return story


def test_a_framework_carries_the_quick_level_without_our_kernels():
    report = without_hiprtc().judged()
    assert (report.verdict, ids(report.warnings)) == ("passed", ["native-unavailable"])


def test_the_suites_that_need_our_kernels_do_not_pass_without_them():
    report = without_hiprtc(level="standard").judged()
    assert (report.verdict, ids(report.causes)) == ("incomplete", ["native-unavailable"])
    assert {"memory.all", "bandwidth.all"} == {check.id for check in report.checks if check.cause}


def test_a_framework_that_fails_on_one_gpu_excuses_nothing():
    assert without_hiprtc().fails("devices.computes[torch,rocm:1]", "odd").judged().verdict == "failed"


NO_DRIVER = 'could not select device driver "" with capabilities: [[gpu]]'
NO_KFD = 'error gathering device information while adding custom device "/dev/kfd": no such file or directory'


@pytest.mark.parametrize(
    ("vendor", "words", "drivers", "cause"),
    [
        ("cuda", NO_DRIVER, ["nvidia"], "container-toolkit-missing"),
        ("cuda", "unresolvable CDI devices nvidia.com/gpu=all", ["nvidia"], "container-toolkit-missing"),
        ("cuda", NO_DRIVER, None, "container-toolkit-missing"),
        ("cuda", NO_DRIVER, [], "no-gpu"),
        ("cuda", NO_DRIVER, [None], "driver-missing"),
        ("cuda", NO_DRIVER, ["nouveau"], "nouveau-bound"),
        (
            "cuda",
            "nvidia-container-cli: nvml error: driver/library version mismatch",
            ["nvidia"],
            "driver-library-mismatch",
        ),
        (
            "cuda",
            "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.0",
            ["nvidia"],
            "driver-too-old",
        ),
        ("cuda", "nvidia-container-cli: device error: 5: unknown device", ["nvidia"], "device-refused"),
        ("cuda", NO_KFD.replace("kfd", "fuse"), [], "device-refused"),
        ("rocm", NO_KFD, [], "no-gpu"),
        ("rocm", NO_KFD, [None], "driver-missing"),
    ],
)
def test_an_engine_that_refuses_a_device(vendor, words, drivers, cause):
    """`drivers` has one entry for each GPU of the host, or is None for a remote engine."""
    story = Story(vendor, [], image="train")
    pci = [
        {"address": "0000:01:00.0", "vendor": vendor, "driver": each, "integrated": False}
        for each in drivers or ()
    ]
    facts = {} if drivers is None else {"host": {"pci": pci, "nodes": {}, "container": False}}
    story.transcript = Transcript("story", facts, obstacle=Obstacle("device-refused", words))
    report = story.judged()
    assert (report.verdict, ids(report.causes)) == ("failed", [cause])


@pytest.mark.parametrize(
    ("log", "likely"),
    [
        ("Error 802: system not yet initialized", {"fabric-manager-down"}),
        ("Failed to initialize NVML: Driver/library version mismatch", {"driver-library-mismatch"}),
        ("Failed to initialize NVML: Unknown Error", {"device-access-lost"}),
        (
            "CUDA unknown error - this may be due to changing env variable CUDA_VISIBLE_DEVICES",
            {"uvm-missing", "uvm-wedged"},
        ),
        (
            "Error 804: forward compatibility was attempted on non supported HW",
            {"compat-unsupported-gpu", "driver-library-mismatch"},
        ),
        ("/usr/lib/libcuda.so.1: file too short", {"empty-driver-library"}),
        (NO_DRIVER, {"container-toolkit-missing"}),
        (NO_FUNCTION, {"gfx-unsupported", "igpu-first"}),
        (NO_TENSILE, {"rocblas-kernels-missing"}),
        ("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.", {"gpu-lost"}),
        ("Unable to open /dev/kfd read-write: Permission denied", {"kfd-permission"}),
        ("Bus error. This might be caused by insufficient shared memory (shm).", {"shm-too-small"}),
    ],
)
def test_explain_knows_the_words(log, likely):
    assert {each.rule.id for each in suggest(log)[: len(likely)]} == likely


def test_explain_sees_no_fault_in_a_healthy_log():
    assert not suggest(
        "HW Power Brake Slowdown : Not Active\nPending : No\nNVRM: Xid (PCI:0000:3b:00): 13, Graphics"
    )

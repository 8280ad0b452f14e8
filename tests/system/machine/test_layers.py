"""The layers must agree on the GPUs that were granted, and on no others. `expect` is held against them."""

import shutil

import pytest

from tests.support.host import Host
from tests.support.sim import Gpu, Machine
from tests.system.machine.running import BARE, assert_cause, assert_passes, validate

pytestmark = pytest.mark.tier("toolchains", "namespaces")

ELSEWHERE = Gpu(hidden_from_driver=True, hidden_from_nvml=True)


def expecting(host, machine, expect, level="quick"):
    target = f"{{accelerator: {machine.accelerator}, frameworks: [], level: {level}, expect: {{{expect}}}}}"
    (host.folder / "matrix.yaml").write_text(f"version: 1\ntargets:\n  node: {target}\n")
    return host.run("matrix.yaml", env=machine.env())


def test_a_healthy_machine_agrees_on_every_layer(host, vendor):
    machine = Machine(vendor, 8)
    run = validate(host.add(machine), machine, "--expect-gpus", "8", "--strict", accelerator="auto")
    assert_passes(run)
    layers = ["pci", "driver", "nvml"] if vendor == "cuda" else ["pci", "kfd"]
    assert {f"devices.layers[{layer}]" for layer in layers} <= run.having("passed")
    assert "me@box" not in (run.out / "report.json").read_text()


def test_a_pod_with_one_gpu_of_eight_answers_for_that_one(container, vendor):
    sick = Gpu(hidden_from_driver=True, hidden_from_nvml=True, ecc_uncorrected=4)
    machine = Machine(vendor, [sick] * 3 + [Gpu()] + [ELSEWHERE] * 4)
    container.add(machine, granted=[3]).log("NVRM: Xid (PCI:0000:1b:00): 79, GPU has fallen off the bus.")
    assert_passes(validate(container, machine, "--expect-gpus", "1"))
    assert_cause(validate(container, machine, "--expect-gpus", "9"), "gpu-count", "1 usable GPU")


def test_a_slurm_job_sees_every_node_and_may_open_one(host, vendor):
    machine = Machine(vendor, [ELSEWHERE, Gpu()])
    host.add(machine).forbid("/dev/nvidia0" if vendor == "cuda" else "/dev/dri/renderD128")
    assert_passes(
        validate(host, machine, accelerator="auto", env={"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "0"})
    )


def test_a_mask_leaves_a_sick_gpu_out(host, vendor):
    machine = Machine(vendor, [Gpu(ecc_uncorrected=1), Gpu()])
    env = {"CUDA_VISIBLE_DEVICES": machine.gpus[1].uuid}
    assert_passes(validate(host.add(machine), machine, env=env))
    assert_cause(validate(host, machine, "--expect-gpus", "2", env=env), "visible-devices", "1 of 2")


def test_mig_shows_one_instance(host):
    machine = Machine(
        "cuda", [Gpu(mig_instances=7, processes=[(9, "tenant", 1 << 20)]), Gpu(mig_instances=2)]
    )
    assert_passes(validate(host.add(machine), machine, "--expect-gpus", "1"))


def test_partitions_count_by_their_parent(host):
    host.add(Machine("rocm"))
    nodes = host.path("/sys/class/kfd/kfd/topology/nodes")
    second = (nodes / "1/properties").read_text().replace("6912", "6913").replace("minor 128", "minor 129")
    host.write("/sys/class/kfd/kfd/topology/nodes/2/properties", second).write("/dev/dri/renderD129")
    machine = Machine("rocm", [Gpu(pci="0000:1b:00.0"), Gpu(pci="0000:1b:00.1")])
    run = validate(host, machine, "--expect-gpus", "2")
    assert_passes(run)
    assert "health.ecc[rocm:1]" in run.having("passed")


def test_a_gpu_that_the_compute_driver_lacks(container, vendor):
    machine = Machine(vendor, [Gpu(), Gpu(hidden_from_driver=True)])
    run = validate(container.add(machine), machine, "--expect-gpus", "2")
    assert_cause(run, "gpu-count", "0000:2b:00.0")
    assert run.having("failed") == {f"devices.layers[{'nvml' if vendor == 'cuda' else 'kfd'}]"}


def test_a_gpu_that_did_not_start(host):
    machine = Machine("cuda", [Gpu(), ELSEWHERE])
    assert_cause(validate(host.add(machine), machine), "gpu-count", "0000:2b:00.0 did not start")


def test_a_gpu_that_nvml_lacks(container):
    machine = Machine("cuda", [Gpu(), Gpu(hidden_from_nvml=True)])
    assert_cause(validate(container, machine), "gpu-count", "NVML lists 1 GPU, and CUDA 2")


@pytest.mark.parametrize("driver", [None, "vfio-pci"])
def test_a_gpu_that_only_the_bus_shows(host, vendor, driver):
    machine = Machine(vendor)
    run = validate(
        host.add(machine).pci("0000:c1:00.0", "0x10de" if vendor == "cuda" else "0x1002", driver), machine
    )
    assert_passes(run) if driver else assert_cause(run, "gpu-count", "0000:c1:00.0 (no driver)")


def test_expectations_of_the_machine(host):
    machine = Machine()
    host.add(machine)
    assert_passes(expecting(host, machine, 'gpu-name: "*H100*", driver: ">=580", shm: 1GiB'))
    run = expecting(
        host, machine, 'gpu-name: "*B200*", driver: ">=590", shm: 8GiB, bandwidth: {peer: 10GB/s}'
    )
    assert run.causes == ["gpu-model", "shm-too-small", "unmeasured", "version-mismatch"], run


def test_expectations_are_blocked_by_a_driver_that_is_down(host):
    expect = 'gpus: 2, gpu-name: "*H100*", driver: ">=580", bandwidth: {peer: 10GB/s}'
    assert_cause(
        expecting(host, Machine(init_error=802, has_nvml=False), expect, "standard"), "fabric-manager-down"
    )


def test_a_small_shm_warns(tmp_path):
    machine = Machine()
    assert_passes(validate(Host(tmp_path, container=True, shm="64m").add(machine), machine), "shm-too-small")


@pytest.mark.tier("frameworks")
def test_a_small_shm_explains_a_real_data_loader(tmp_path):
    options = [
        "--accelerator",
        "cpu",
        "--framework",
        "torch",
        "--suite",
        "dataloader",
        "--check-timeout",
        "30s",
    ]
    assert_cause(
        Host(tmp_path, container=True, shm="64m").run(*options), "shm-too-small", "64 MiB", "--shm-size"
    )


def test_memlock_matters_only_with_infiniband(container):
    options = ["--accelerator", "cpu", *BARE, "--require", "packaging"]
    container.limits = ["--memlock=65536"]
    assert_passes(container.write("/dev/infiniband/uverbs0").run(*options))  # IPC_LOCK lifts the limit
    container.dropped.append("ipc_lock")
    assert_passes(container.run(*options), "memlock-too-low")
    shutil.rmtree(container.path("/dev/infiniband"))
    assert_passes(container.run(*options))


def test_lxc_with_one_gpu_of_eight(host):
    host.add(Machine("cuda", 8), granted=[0]).write("/run/systemd/container", "lxc\n")
    assert_passes(validate(host, Machine("cuda", 1)))
    host.write("/run/systemd/container", "wsl\n")  # which systemd calls a container too
    assert_cause(validate(host, Machine("cuda", 1)), "gpu-count", "did not start")


@pytest.mark.parametrize(("arch", "causes"), [("gfx803", []), ("gfx1100", ["gpu-count"])])
def test_a_radeon_from_before_rocm_is_not_missed(host, arch, causes):
    machine = Machine("rocm", [Gpu(), Gpu(arch=arch, hidden_from_driver=True)])
    host.add(machine).pci("0000:70:00.0", "0x1002", "radeon", "0x030000")
    assert validate(host, machine).causes == causes


def test_an_empty_hip_mask_beats_cudas(host):
    machine = Machine("rocm")
    run = validate(host.add(machine), machine, env={"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "0"})
    assert_cause(run, "visible-devices", "HIP_VISIBLE_DEVICES")


def test_every_mig_instance_of_a_gpu(host):
    machine = Machine("cuda", [Gpu(mig_instances=3)], every_mig_instance=True)
    assert_passes(validate(host.add(machine), machine, "--expect-gpus=3", "--level=standard"))


def test_many_partitions_are_not_tried_in_every_pair(host):
    machine = Machine("rocm", [Gpu(partitions=8, xgmi={0, 1, 2} - {slot}) for slot in range(3)])
    run = validate(host.add(machine), machine, "--suite=bandwidth", "--suite=health", "--expect-gpus=24")
    assert_passes(run)
    assert 24 < sum(id.startswith("bandwidth.peer") for id in run.checks) < 24 * 23 / 4


@pytest.mark.parametrize(("init_error", "code"), [(0, 0), (100, 1)])
def test_a_strix_halo_is_a_gpu_under_auto(host, init_error, code):
    machine = Machine("rocm", [Gpu(arch="gfx1151", integrated=True, ecc=False)], init_error=init_error)
    run = validate(host.add(machine), machine, accelerator="auto")
    assert (run.code, run.target["accelerator"]) == (code, "rocm"), run

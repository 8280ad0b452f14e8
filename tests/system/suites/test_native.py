"""The installed command on simulated machines: healthy ones pass, and a bad device is named."""

import shutil

import pytest

from tests.support import cli
from tests.support.sim import MIB, Gpu, Machine


def validate(folder, machine, *options):
    arguments = ["--accelerator", machine.accelerator, "--framework", "none", *options]
    return cli.run(folder, *arguments, env=machine.env())


def passed_in(run, suite):
    return {
        check["device"]
        for check in run.checks.values()
        if (check["suite"], check["status"]) == (suite, "passed")
    }


def test_one_healthy_gpu_passes_every_level(tmp_path, accelerator):
    run = validate(tmp_path, Machine(accelerator), "--level", "burn", "--duration", "1s")
    assert run.code == 0, run
    for suite in ("devices", "scatter", "finite", "memory", "bandwidth", "stress"):
        assert f"{accelerator}:0" in passed_in(run, suite), suite
    burn = run.checks[f"stress.burn[native,{accelerator}:0]"]
    assert burn["seconds"] >= 1
    assert burn["metrics"]["products"]["value"] > 1


def test_eight_healthy_gpus_pass(tmp_path, accelerator):
    run = validate(tmp_path, Machine(accelerator, 8), "--level", "standard", "--expect-gpus", "8")
    names = [f"{accelerator}:{index}" for index in range(8)]
    assert (run.code, run.target["devices"]) == (0, names), run
    for suite in ("finite", "memory", "bandwidth"):
        assert passed_in(run, suite) == set(names), suite
    assert sum(id.startswith("bandwidth.peer[") for id in run.having("passed")) == 8 * 7


def test_a_failed_init_fails_with_its_code(tmp_path, accelerator):
    run = validate(tmp_path, Machine(accelerator, init_error=999))
    assert (run.code, run.target["devices"]) == (1, []), run
    assert "999" in run.stdout


FAULTS = {
    "failed context": (Gpu(context_error=214), "scatter"),
    "flipped bit": (Gpu(flipped_copy="in"), "scatter"),
    "dropped copy": (Gpu(dropped_copy="in"), "scatter"),
    "failed launch": (Gpu(launch_error=701), "finite"),
    "failed kernel": (Gpu(kernel_error=719), "finite"),
    "hang": (Gpu(hang=True), "devices"),
    "wrong scan": (Gpu(wrong_kernel="scan_bits_bfloat16"), "finite"),
    "stuck bit": (Gpu(stuck_bit=8 * 9 * MIB), "memory"),
    "failed allocation": (Gpu(allocation_limit=8 * MIB), "memory"),
    "slow memory": (Gpu(memory_rate=2), "bandwidth"),
    "wrong in the end": (Gpu(wrong_kernel="multiply", wrong_after=3), "stress"),
    "wrong tensor core": (Gpu(wrong_kernel="tensor_multiply"), "stress"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_the_run_and_names_its_device(tmp_path, accelerator, fault):
    bad, suite = FAULTS[fault]
    options = ["--suite", suite, "--duration", "2s", *(["--check-timeout", "3s"] if fault == "hang" else [])]
    run = validate(tmp_path, Machine(accelerator, [Gpu(), bad]), *options)
    assert run.code == 1, run
    assert f"{accelerator}:1" in run.cause["summary"], run
    failed = [run.checks[id] for id in run.having("failed", "error")]
    assert all(f"{accelerator}:1" in check["id"] for check in failed if check["device"]), run
    assert f"{accelerator}:0" in passed_in(run, suite)


@pytest.mark.tier("toolchains")
def test_a_compiler_that_ends_the_process_is_a_failure_like_another(tmp_path):
    run = validate(tmp_path, Machine("rocm", compiler="crashing"), "--suite", "devices")
    assert run.code == 1, run
    assert "SIGABRT" in run.stdout


@pytest.mark.tier("toolchains")
def test_the_worker_reads_the_link_through_our_own_nvml_binding(tmp_path):
    run = validate(tmp_path, Machine("cuda", [Gpu(link_width=8, host_rate=0.2)]), "--suite", "bandwidth")
    check = run.checks["bandwidth.host_to_device[native,cuda:0]"]
    assert (run.code, check["status"]) == (1, "failed"), run
    assert (check["metrics"]["link_gen"]["value"], check["metrics"]["link_width"]["value"]) == (5, 8)


@pytest.mark.tier("toolchains")
def test_the_worker_finds_hip_inside_a_wheel(tmp_path):
    machine = Machine("rocm")
    shutil.copytree(machine.env()["LD_LIBRARY_PATH"].split(":")[0], tmp_path / "site/_rocm_sdk_core/lib")
    env = {"GPU_SIM": machine.description(), "PYTHONPATH": str(tmp_path / "site")}
    run = cli.run(tmp_path, "--accelerator", "rocm", "--framework", "none", "--suite", "devices", env=env)
    assert run.code == 0, run

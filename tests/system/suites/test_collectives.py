import pytest

from tests.support.cli import run, run_matrix
from tests.support.envs import Env

pytestmark = pytest.mark.tier("frameworks")

OPERATIONS = ("all_reduce", "all_gather", "broadcast")


def test_a_collective_that_does_nothing_fails(tmp_path):
    env = Env(tmp_path)
    env.after_import("torch", f"for name in {OPERATIONS}: setattr(torch.distributed, name, lambda *_: None)")
    result = run(
        tmp_path,
        "--python",
        env.python,
        "--framework",
        "torch",
        "--suite",
        "collectives",
        "--accelerator",
        "cpu",
    )
    assert (result.code, result.causes) == (1, ["wrong-result"]), result
    assert result.having("failed") == {f"collectives.{name}[torch]" for name in OPERATIONS}


def test_a_floor_that_is_out_of_reach_fails(tmp_path):
    target = (
        "{accelerator: cpu, frameworks: torch, suites: versions, expect: {bandwidth: {collective: 100000}}}"
    )
    result = run_matrix(tmp_path, f"version: 1\ntargets: {{local: {target}}}")
    assert (result.code, result.causes) == (1, ["too-slow"]), result
    assert result.having("failed") == {"collectives.all_reduce[torch]"}


@pytest.mark.tier("frameworks")
def test_a_rank_that_raises_is_quoted_by_its_own_error(tmp_path):
    env = Env(tmp_path)
    env.after_import(
        "torch", "def no(*_, **__): raise ValueError('no link')\ntorch.distributed.broadcast = no"
    )
    result = run(
        tmp_path, "--python", env.python, "--accelerator=cpu", "--framework=torch", "--suite=collectives"
    )
    assert result.cause["summary"] == "collectives.all_reduce[torch]: ValueError: no link", result
    assert result.checks["collectives.all_reduce[torch]"]["detail"].startswith("Traceback")


def test_spawned_processes_ignore_another_release_of_gpu_validate_in_the_target(tmp_path):
    env = Env(tmp_path)
    env.add_distribution("gpu-validate", "0.1", {"gpu_validate_suites/__init__.py": ""})
    env.after_import("torch", "torch.multiprocessing.set_start_method('spawn', force=True)")
    suites = ["--suite=collectives", "--suite=dataloader"]
    result = run(tmp_path, "--python", env.python, "--accelerator=cpu", "--framework=torch", *suites)
    assert result.code == 0, result
    assert {"collectives.all_reduce[torch]", "dataloader.worker_processes[torch]"} <= result.having("passed")

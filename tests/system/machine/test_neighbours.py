"""Another job on the GPU keeps room to grow, and stays anonymous."""

import pytest

from gpu_validate.launch.transcript import Obstacle
from tests.support.leaks import everything
from tests.support.sim import MIB, Gpu, Machine
from tests.support.transcripts import Story, ids
from tests.system.machine.running import assert_cause, assert_passes, validate

pytestmark = pytest.mark.tier("toolchains", "namespaces")

JOB = (4242, "/home/someone/secret-project/bin/python train.py --key=1", 10 * MIB)


@pytest.mark.parametrize(
    ("shared", "tested"),
    [
        (Gpu(memory_used=10 * MIB, processes=[JOB]), "tested 2 of 16 MiB"),
        (Gpu(memory_used=10 * MIB), "tested 2 of 16 MiB"),
        (Gpu(processes=[(*JOB[:2], 1024)]), "tested 5 of 16 MiB"),
    ],
    ids=["listed", "hidden", "listed, and just starting"],
)
def test_the_memory_test_leaves_room_and_says_so(host, vendor, shared, tested):
    machine = Machine(vendor, [Gpu(), shared])
    run = validate(host.add(machine), machine, "--suite", "memory", "--suite", "health")
    assert_passes(run, "gpu-busy")
    alone, beside = (run.checks[f"memory.patterns_read_back[native,{vendor}:{index}]"] for index in "01")
    assert alone["metrics"]["covered"]["value"] >= 90
    assert 30 <= beside["metrics"]["covered"]["value"] <= 34
    assert beside["message"].startswith(tested)
    assert tested in run.stdout
    assert "someone" not in everything(run)
    assert "secret-project" not in everything(run)


def test_the_burn_and_the_copies_leave_room_too(host):
    """The driver gives out no more than a third of what is free."""
    machine = Machine("cuda", [Gpu(memory=64 * MIB, memory_used=40 * MIB, allocation_limit=8 * MIB)])
    run = validate(host.add(machine), machine, "--suite=stress", "--suite=bandwidth", "--duration=0.2s")
    assert run.code == 0, run


@pytest.mark.tier("frameworks")
def test_a_gpu_that_is_nearly_full_is_not_opened_unless_it_is_masked_off(host):
    """Opening it would give another error."""
    full = Gpu(memory_used=16 * MIB - 4096, context_error=719)
    machine = Machine("cuda", [Gpu(), full])
    run = host.add(machine).run(
        "--accelerator=cuda", "--framework=torch", "--suite=memory", env=machine.env()
    )
    assert_cause(run, "gpu-busy", "cuda:1", "was not opened")
    assert "torch" not in run.target["facts"]
    assert "memory.patterns_read_back[native,cuda:0]" in run.having("passed")
    assert_passes(validate(host, machine, env={"CUDA_VISIBLE_DEVICES": "0"}))


def test_a_worker_that_the_scheduler_ended_is_no_fault_of_its_gpu():
    story = Story("cuda", ["sm_90"], frameworks=[])
    story.result(
        "memory.patterns_read_back[native,cuda:0]", status="error", kind="crash", data={"signal": "SIGTERM"}
    )
    story.transcript.obstacle = Obstacle("stream-cut", "the job was cancelled")
    report = story.judged()
    assert (report.verdict, ids(report.causes)) == ("incomplete", ["stream-cut"])

"""Two of our runs take turns on a GPU, in whichever places they are."""

import os
import signal
import sys
import uuid

import pytest

from gpu_validate_suites.agent import turns
from tests.support import sim
from tests.support.processes import eventually

# Only one at a time may be between these two files.
ON_THE_GPU = """
    os.mkdir(SHARED + "/in-use")
    while not os.path.exists(SHARED + "/go"):
        time.sleep(0.05)
    os.rmdir(SHARED + "/in-use")
"""

simulated = pytest.mark.tier("toolchains")


@pytest.fixture
def start(bench):
    bench.on_import(ON_THE_GPU)

    def start(out, mask="0,1", **keys):
        env = {**sim.Machine("cuda", 2).env(), "CUDA_VISIBLE_DEVICES": mask}
        return bench.start(out=out, accelerator="cuda", suites=["devices"], env=env, **keys)

    return start


def on_the_gpu(bench, runner):
    eventually((bench.shared / "in-use").exists)
    return runner


@simulated
@pytest.mark.parametrize(
    "launcher",
    [None, ["env"], pytest.param(["unshare", "--net"], marks=pytest.mark.tier("namespaces"))],
    ids=["local", "behind a launcher", "in another network namespace, as under docker exec"],
)
def test_the_second_run_waits(bench, start, launcher):
    first = on_the_gpu(bench, start("first"))
    second = start("second", mask="1", launcher=launcher, python=sys.executable)
    second.wait_for("waiting for its turn")
    (bench.shared / "go").touch()
    assert (first.result().code, second.result().code, second.result().warnings) == (0, 0, [])


@pytest.mark.tier("docker", "toolchains")
def test_a_container_waits_for_a_local_run(bench, start, engine, images):
    first = on_the_gpu(bench, start("first"))
    bench.env |= engine.env
    libraries = sim.Machine("cuda", 2).env()["LD_LIBRARY_PATH"].split(":")[0]
    volumes = [f"{folder}:{folder}" for folder in (bench.shared, os.path.dirname(libraries))]
    second = start("second", image=images.base, docker={"gpus": "none", "volumes": volumes})
    second.wait_for("waiting for its turn")
    (bench.shared / "go").touch()
    assert (first.result().code, second.result().code) == (0, 0), second.result()


@simulated
def test_waiting_has_its_own_limit_and_a_killed_run_gives_way(bench, start):
    first = on_the_gpu(bench, start("first"))
    patient = start("patient", timeout="6s", expect=None)
    patient.wait_for("waiting for its turn")
    impatient = start("impatient", turn_timeout="6s").result()
    assert (impatient.code, impatient.causes) == (3, ["no-turn"]), impatient
    first.signal(signal.SIGKILL)
    assert patient.result().code == 0, patient.result()


@simulated
def test_runs_on_different_gpus_do_not_wait(bench, start):
    on_the_gpu(bench, start("first", mask="0"))
    assert start("second", mask="1", expect=None, turn_timeout="1s").result().code == 0


GPUS = [{"uuid": f"GPU-{name}", "model": "A100"} for name in "abc"]
GPUS[2]["mig_instances"] = ["MIG-1", "MIG-2"]
ALL = ["GPU-a", "GPU-b", "GPU-c", "MIG-1", "MIG-2"]


@pytest.mark.parametrize(
    ("accelerator", "environ", "names"),
    [
        ("cuda", {}, ALL),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "1, 0"}, ["GPU-b", "GPU-a"]),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "GPU-b"}, ["GPU-b"]),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "MIG-2"}, ["MIG-2"]),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "0,nonsense"}, ALL),
        ("rocm", {"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "0"}, ["GPU-b"]),
    ],
)
def test_which_gpus_a_run_claims(accelerator, environ, names):
    assert turns.names(GPUS, accelerator, environ) == names


def test_an_index_among_unlike_gpus_claims_them_all():
    unlike = [GPUS[0], {**GPUS[1], "model": "T4"}]
    assert turns.names(unlike, "cuda", {"CUDA_VISIBLE_DEVICES": "0"}) == ["GPU-a", "GPU-b"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such sockets")
def test_two_runs_never_wait_for_each_other():
    a, b = str(uuid.uuid4()), str(uuid.uuid4())
    holder, one, other = turns.Turn([max(a, b)]), turns.Turn([a, b]), turns.Turn([b, a])
    assert [holder.take(), one.take(), other.take()] == [True, False, False]
    holder.release()
    assert [other.take(), one.take()] == [False, True]
    one.release()
    assert other.take()
    other.release()

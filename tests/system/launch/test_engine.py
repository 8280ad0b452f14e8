"""An engine that is not there, hangs or dies."""

import signal

import pytest


@pytest.mark.parametrize("address", ["unix://{folder}/none.sock", "nonsense://"])
def test_no_engine(bench, address):
    bench.env["DOCKER_HOST"] = address.format(folder=bench.shared)
    run = bench.run({"pulled": bench.target(image="any"), "local": bench.target()})
    assert run.code == 3
    assert [cause["id"] for cause in run.targets["pulled"]["causes"]] == ["engine-unreachable"]
    assert run.targets["local"]["verdict"] == "passed"


@pytest.mark.tier("docker")
def test_an_engine_that_hangs(docker):
    docker.engine.process.send_signal(signal.SIGSTOP)
    try:
        waiting, interrupted = docker.start(check_timeout="10s"), docker.start(out="other")
        run = waiting.result()
        interrupted.signal(signal.SIGINT)
        assert interrupted.result().code == 130
    finally:
        docker.engine.process.send_signal(signal.SIGCONT)
    assert (run.code, run.causes) == (3, ["engine-unreachable"])


@pytest.mark.tier("docker")
def test_an_engine_that_dies_during_the_run(docker):
    docker.hang_on_import()
    runner = docker.start()
    docker.wait_for_hang()
    docker.engine.process.kill()
    try:
        run = runner.result()
    finally:
        docker.engine.process.wait()
        docker.engine.start()
    assert (run.code, run.causes) == (3, ["engine-unreachable"]), run

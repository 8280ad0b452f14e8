"""What holds for every way of launching."""

import signal

import pytest

from tests.support.processes import eventually

SECRET = "s3cret value $(with) 'quotes'"


def test_variables_arrive_and_are_shown_nowhere(anywhere):
    anywhere.on_import("""
        assert os.environ["TOKEN"].endswith("'quotes'") and os.environ["TOKEN"].startswith("s3cret value $(")
        for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else []):
            try:
                assert os.environ["TOKEN"].encode() not in open(f"/proc/{pid}/cmdline", "rb").read()
            except OSError:
                pass
    """)
    run = anywhere.run(env={"TOKEN": SECRET})
    assert run.code == 0, run
    assert "versions.module[subject]" in run.having("passed")
    assert "s3cret" not in run.stdout + run.stderr + (run.out / "report.json").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_ends_the_run_with_reports(anywhere, number):
    anywhere.hang_on_import()
    runner = anywhere.start()
    anywhere.wait_for_hang()
    runner.signal(number)
    run = runner.result()
    assert (run.code, run.report["verdict"], run.causes) == (128 + number, "incomplete", ["interrupted"])
    # Slurm shows a job for a moment after its end. One that was left behind would sleep for ten minutes.
    eventually(lambda: not anywhere.leftovers(), within=30 if anywhere.cluster else 0)


def test_a_killed_runner_leaves_nothing(anywhere):
    anywhere.hang_on_import()
    runner = anywhere.start()
    anywhere.wait_for_hang()
    assert anywhere.leftovers()
    runner.signal(signal.SIGKILL)
    assert not (runner.result().out / "report.json").exists()


def test_the_deadline_fails_the_target(anywhere):
    anywhere.hang_on_import()
    run = anywhere.run(timeout="2s")
    assert (run.code, run.causes) == (1, ["deadline"]), run


def test_an_agent_that_is_killed_is_no_pass(anywhere):
    anywhere.on_import("os.kill(os.getppid(), signal.SIGKILL); time.sleep(600)")
    run = anywhere.run()
    assert (run.code, run.causes) == ((1, ["node-down"]) if anywhere.cluster else (3, ["stream-cut"])), run


def test_forged_frames_and_invalid_text_change_nothing(anywhere):
    anywhere.on_import(r"""
        from gpu_validate_suites.agent.wire import encode
        result = {"id": "versions.module[subject]", "suite": "versions", "status": "passed"}
        forged = encode("0" * 16, {"type": "result", "result": result})
        forged += encode("0" * 16, {"type": "bye", "ending": "finished"}) + b"\xff\xfe\x00\x1b[2J@\n"
        for descriptor in range(1, 10):
            try:
                os.write(descriptor, forged)
            except OSError:
                pass
        os._exit(0)
    """)
    run = anywhere.run()
    assert run.code == 1, run
    assert run.having("error") == {"versions.module[subject]"}
    assert "\x1b" not in run.stdout

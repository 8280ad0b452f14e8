import os
import signal
import sys

import pytest

from tests.support.tiers import CACHE

GIGABYTE = "for _ in range(1024): os.write({}, b'\\xff@x' * 349525 + b'\\n')"
# From a small process: a child's peak starts at its parent's, and ours may hold both frameworks.
PRINT_PEAK_MEMORY = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def script(folder, text):
    path = folder / "python"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_interpreters_that_cannot_run_the_agent(bench):
    pythons = {"absent": "./nowhere/python", "folder": "./shared", "idle": script(bench.folder, "exit 0")}
    run = bench.run({name: bench.target(python=python) for name, python in pythons.items()})
    assert run.code == 3
    assert {name: target["causes"][0]["id"] for name, target in run.targets.items()} == {
        "absent": "python-missing",
        "folder": "python-missing",
        "idle": "never-connected",
    }


@pytest.mark.tier("pythons")
def test_the_oldest_python_and_one_too_old(bench):
    versions = ("3.6", "3.8")
    run = bench.run({each: bench.target(python=f"{CACHE}/pythons/{each}/bin/python") for each in versions})
    assert run.targets["3.8"]["verdict"] == "passed", run
    (cause,) = run.targets["3.6"]["causes"]
    assert (run.code, cause["id"]) == (3, "python-too-old")
    assert "3.6." in cause["summary"]


def test_a_gigabyte_from_a_worker_and_from_the_interpreter_is_not_kept(bench):
    (bench.shared / "flood.py").write_text("import os\n" + GIGABYTE.format(1))
    bench.on_import(GIGABYTE.format(2))
    flood = f'[ -n "$FLOODED" ] || {sys.executable} -c "import flood"; FLOODED=1 exec {sys.executable} "$@"'
    bench.prefix = [sys.executable, "-c", PRINT_PEAK_MEMORY]
    run = bench.run(python=script(bench.folder, flood))
    assert run.code == 0, run
    assert int(run.stdout.split()[-1]) < (400 << 20 if sys.platform == "darwin" else 400 << 10)
    assert (run.out / "report.json").stat().st_size < 100_000


def test_a_frozen_agent_is_ended_by_the_runner(bench):
    bench.on_import("os.kill(os.getppid(), signal.SIGSTOP); time.sleep(600)")
    run = bench.run(timeout="3s")
    assert (run.code, run.causes) == (1, ["deadline"]), run


def test_a_target_that_waits_for_its_turn_gives_up_at_a_signal(bench):
    bench.hang_on_import()
    runner = bench.start({name: bench.target(accelerator="cuda") for name in "ab"}, "--jobs=2")
    runner.wait_for("waiting for its turn")
    bench.wait_for_hang()
    runner.signal(signal.SIGINT)
    run = runner.result()
    assert run.code == 130
    assert run.stderr.count("running in") == 1
    assert all("interrupted" in [cause["id"] for cause in each["causes"]] for each in run.targets.values())


@pytest.mark.tier("docker")
@pytest.mark.parametrize("code", ["hog = b'x' * (1 << 30)", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_the_oom_killer_is_told_from_another_kill(bench, engine, images, code):
    """The engine makes the control group, of whichever version, and the runner is not told of it."""
    limited = [
        "--memory=300m",
        "--memory-swap=300m",
        "--network=none",
        f"--volume={bench.shared}:{bench.shared}",
    ]
    bench.use_engine(engine)
    bench.on_import(code)
    run = bench.run(launcher=["docker", "run", "--rm", "--interactive", *limited, images.base])
    assert run.code == 1
    assert (run.causes == ["out-of-memory"]) == code.startswith("hog"), run


def test_a_worker_leaves_no_bytecode_and_no_core_and_is_the_kernels_first_choice(bench):
    bench.prefix = ["env", "--unset=PYTHONDONTWRITEBYTECODE", "prlimit", "--core=unlimited"]
    bench.on_import("""
        import resource
        assert resource.getrlimit(resource.RLIMIT_CORE)[0] == 0
        assert open("/proc/self/oom_score_adj").read() == "1000\\n"
    """)
    run = bench.run(env={"PYTHONDONTWRITEBYTECODE": ""})
    assert (run.code, os.listdir(bench.shared)) == (0, ["subject.py"]), run

"""`make gpu-check` on a simulated GPU machine that has next to nothing installed, and no network."""

import hashlib
import json
import shutil
import subprocess
import sys
import time
import venv

import pytest
from filelock import FileLock

from tests.replay import files, samples
from tests.support import sim, tiers
from tests.support.envs import WHEELS
from tests.support.host import Host
from tests.support.replay import readings, replay

SCRIPT = tiers.ROOT / "scripts/gpu-check"
STEPS = ["install", "quick", "standard", "burn", "tests", "benchmark", "recording"]


def downloaded():
    """The wheels, fetched once for each list of them."""
    lists = [(tiers.ROOT / name).read_bytes() for name in ("pyproject.toml", "scripts/gpu_check/wheels.py")]
    folder = WHEELS / f"gpu-check-{hashlib.sha256(repr((lists, sys.version)).encode()).hexdigest()[:12]}"
    WHEELS.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            subprocess.run([sys.executable, SCRIPT, "--download", "--wheels", folder], check=True)
    return folder


def carried(folder):
    """A read-only copy of the checkout, without git's files and with the wheels."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=tiers.ROOT, text=True).split("\0"):
        if (tiers.ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(tiers.ROOT / name, folder / name)
    shutil.copytree(downloaded(), folder / ".cache/gpu-check-wheels")
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    return folder


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.tier("toolchains", "namespaces", "wheels")
def test_every_step_passes_and_the_replay_takes_the_results(tmp_path):
    checkout = carried(tmp_path / "checkout")
    assert sum(each.stat().st_size for each in checkout.rglob("*") if each.is_file()) < 60e6

    venv.create(tmp_path / "python", symlinks=True)  # with no pip
    for name in ("click", "pytest", "pip"):
        program(tmp_path / f"clashing/{name}.py", "raise ImportError('the machine has another')")
    xml, links = samples.written(tmp_path, samples.smi_xml({}), samples.nvlink_status("11"))
    program(
        tmp_path / "bin/nvidia-smi",
        f'case "$*" in "-q -x") /bin/cat {xml};; *status) /bin/cat {links};; esac',
    )
    machine = sim.Machine("cuda", [sim.Gpu(pci="0000:a0:00.0", temperature=57)])
    host = (
        Host(tmp_path)
        .add(machine)
        .log("usb 1-1: private", "NVRM: Xid (PCI:0000:a0:00): 13, name=private, bug")
    )
    (tmp_path / "tmp").mkdir()
    env = machine.env() | {"PATH": f"{tmp_path}/bin:{tmp_path}/python/bin", "TMPDIR": tmp_path / "tmp"}
    env |= {"PYTHONPATH": tmp_path / "clashing", "PIP_REQUIRE_HASHES": 1, "PYTEST_ADDOPTS": "--unknown"}
    clean = ["env", "-i", *(f"{name}={value}" for name, value in env.items())]
    make = [shutil.which("make"), "-C", checkout, "gpu-check", "OPTIONS=--duration 1s"]
    done = subprocess.run(["unshare", "-n", *host.prefix(), *clean, *make], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    (out,) = (tmp_path / "tmp").glob("gpu-check-*")  # and the environment is gone
    summary = json.loads((out / "summary.json").read_text())
    assert [name for name, step in summary["steps"].items() if step["passed"]] == STEPS
    assert (summary["passed"], summary["standard_aim"]) == (True, {"seconds": 60, "met": True})
    assert (out / "recording/kernel.log").read_text() == "4,2,2000,-;NVRM: Xid (PCI:0000:a0:00): 13, bug\n"

    run = replay(tmp_path, out)
    assert (run.code, run.warnings) == (0, []), run
    assert "kernel log, nvidia-smi -q -x, nvidia-smi nvlink, report.json" in run.stdout
    (gpu,) = readings(run)
    assert (gpu["temperature"], gpu["peer_links"]["active"]) == (57, 2)  # from a report, and from nvidia-smi


@pytest.mark.tier("namespaces")
def test_steps_that_hang_end_within_the_budget_and_leave_their_results(tmp_path):
    """The install and nvidia-smi both hang, and ignore SIGTERM."""
    program(tmp_path / "bin/nvidia-smi", "trap '' TERM; /bin/sleep 60")
    (tmp_path / "pip-0.whl").mkdir()
    (tmp_path / "pip-0.whl/pip").write_text(
        "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(60)"
    )
    host = Host(tmp_path).add(sim.Machine("rocm", [sim.Gpu(partitions=2)]))
    command = [sys.executable, SCRIPT, "--wheels", tmp_path, "--out", tmp_path / "out", "--budget", "30"]
    started = time.monotonic()
    done = subprocess.run(
        [*host.prefix(), "env", f"PATH={tmp_path}/bin", *command], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert time.monotonic() - started < 30
    steps = json.loads((tmp_path / "out/summary.json").read_text())["steps"]
    assert [name for name in steps if steps[name].get("timed_out")] == ["install", "recording"]
    assert steps["quick"] == {"passed": False, "not_run": "the install failed"}
    (topology,) = files.read(tmp_path / "out")
    assert [gpu.settings["partitions"] for gpu in topology.gpus] == [2]


def test_it_says_how_to_get_its_wheels(tmp_path):
    command = [sys.executable, SCRIPT, "--wheels", tmp_path, "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "run `scripts/gpu-check --download`" in done.stderr

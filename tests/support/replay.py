"""Run scripts/replay as a user would."""

import subprocess
import sys

from tests.support import cli, tiers


def replay(folder, *arguments):
    command = [sys.executable, tiers.ROOT / "scripts/replay", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    run = cli.Run(done.returncode, done.stdout, done.stderr, folder / "replay-results")
    assert "Traceback" not in run.stderr, run
    return run


def readings(run):
    """What the product read of each GPU."""
    return run.target["facts"]["monitor"]["gpus"]

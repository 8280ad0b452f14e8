"""The project as a user gets it, and the wheels that let it install with no network."""

import shutil
import subprocess
import sys
from hashlib import sha256

from filelock import FileLock

from tests.support.tiers import CACHE, ROOT

LOCK = ROOT / "requirements/lock.txt"
FILES = [".dockerignore", "Dockerfile", "LICENSE", "README.md", "action.yml", "hatch_build.py"]
FILES += ["matrix.yaml", "pyproject.toml"]
FOLDERS = ["action", "image", "requirements", "runner", "suites"]


def copy_to(folder):
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.zip"))
    for name in FILES:
        shutil.copy(ROOT / name, folder)
    return folder


def offline_pip(python=sys.executable):
    """Variables that give pip a folder with the wheels of the lock, and nothing else."""
    folder = CACHE / f"lock-wheels-{sha256(LOCK.read_bytes() + str(python).encode()).hexdigest()[:12]}"
    CACHE.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            download = [python, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
            subprocess.run([*download, "--requirement", LOCK, "--dest", folder], check=True)
            (folder / "complete").touch()
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}

"""Make the Action's private environment, unless the runner has it already, and print its interpreter.

It is named after all that goes into it, built aside and renamed into place. So jobs that start together need
no lock, and a job that is killed leaves nothing that another would use.
"""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
LOCK = "requirements/lock.txt"
CURRENT_PYTEST = "requirements/pytest.txt"  # the lock has the old one, which the build packs
SOURCES = (
    LOCK,
    CURRENT_PYTEST,
    "LICENSE",
    "README.md",
    "hatch_build.py",
    "pyproject.toml",
    "runner",
    "suites",
)
KEPT_FOR = 30 * 24 * 3600  # seconds since the last use
OUR_FOLDER = re.compile(r"[0-9a-f]{20}|draft-.+")  # other actions may cache under the same name
# They would mix the job's packages with ours, or send ours elsewhere. Indexes and certificates are kept.
JOB_SETTINGS = ("PYTHON", "PIP_PREFIX", "PIP_PYTHON", "PIP_ROOT", "PIP_TARGET")


def main() -> None:
    store = find_store()
    environment = store / fingerprint()
    if not works(environment):
        print(f"Installing gpu-validate into {environment}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(prefix="draft-", dir=store) as draft:
            install(Path(draft, "environment"), Path(draft, "source"))
            put_in_place(Path(draft, "environment"), environment)
        prune(store)
    with contextlib.suppress(OSError):  # it may be another user's
        os.utime(environment)
    print(interpreter(environment))


def find_store() -> Path:
    """The tool cache outlives a job. Where it is read-only, every job installs afresh."""
    for parent in filter(None, map(os.environ.get, ("RUNNER_TOOL_CACHE", "RUNNER_TEMP"))):
        store = Path(parent, "gpu-validate")
        with contextlib.suppress(OSError):
            store.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=store).close()
            return store
    raise OSError("neither RUNNER_TOOL_CACHE nor RUNNER_TEMP can be written to")


def sources() -> Iterator[Path]:
    for name in SOURCES:
        for path in [CHECKOUT / name, *sorted((CHECKOUT / name).rglob("*"))]:
            if path.is_file() and "__pycache__" not in path.parts and path.name != "pytest.zip":
                yield path.relative_to(CHECKOUT)


def fingerprint() -> str:
    digest = hashlib.sha256(f"{sys.version} {sys.base_prefix}".encode())
    for path in sources():
        digest.update(path.as_posix().encode() + hashlib.sha256((CHECKOUT / path).read_bytes()).digest())
    return digest.hexdigest()[:20]


def interpreter(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def works(environment: Path) -> bool:
    """False too after a clean-up of the disk took some of its files."""
    try:
        listed = (environment / "contents").read_text(encoding="utf-8").splitlines()
    except OSError:
        return False
    return interpreter(environment).exists() and all((environment / name).exists() for name in listed)


def install(environment: Path, source: Path) -> None:
    # The build writes into its source, and the checkout may be shared or read-only.
    for path in sources():
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(CHECKOUT / path, source / path)
    venv.create(environment, symlinks=os.name != "nt")
    python = interpreter(environment)
    # Debian's Python may have pip and no ensurepip; one of uv's has the reverse.
    pip: list[str | Path] = [sys.executable, "-I", "-m", "pip", "--python", python]
    if run(*pip, "--version", optional=True):
        run(python, "-I", "-m", "ensurepip")
        pip = [python, "-I", "-m", "pip"]
    pip += ["install", "--quiet", "--disable-pip-version-check", "--no-user", "--no-deps"]
    run(*pip, "--require-hashes", "--only-binary=:all:", "--requirement", source / LOCK)
    run(*pip, "--no-index", "--no-build-isolation", source)
    # Without it, as from a folder that has only the lock's wheels, every target is sent the old one.
    run(
        *pip,
        "--require-hashes",
        "--only-binary=:all:",
        "--requirement",
        source / CURRENT_PYTEST,
        optional=True,
    )
    files = (path for path in environment.rglob("*") if path.suffix != ".pyc" and path.is_file())
    listing = "\n".join(str(path.relative_to(environment)) for path in files)
    (environment / "contents").write_text(listing, encoding="utf-8")


def run(*command: str | Path, optional: bool = False) -> int:
    env = {name: value for name, value in os.environ.items() if not name.startswith(JOB_SETTINGS)}
    env |= {"PIP_CONSTRAINT": os.devnull, "PIP_REQUIRE_HASHES": "0"}
    output = subprocess.DEVNULL if optional else sys.stderr
    return subprocess.run(command, env=env, stdout=output, stderr=output, check=not optional).returncode


def put_in_place(draft: Path, environment: Path) -> None:
    if environment.exists() and not works(environment):
        with contextlib.suppress(FileNotFoundError):
            environment.rename(draft.with_name("damaged"))
    try:
        draft.rename(environment)
    except OSError:
        if not works(environment):  # or else another job was first
            raise


def prune(store: Path) -> None:
    for entry in store.iterdir():
        with contextlib.suppress(OSError):
            if OUR_FOLDER.fullmatch(entry.name) and time.time() - entry.stat().st_mtime > KEPT_FOR:
                shutil.rmtree(entry)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"gpu-validate: pip exited with code {error.returncode}")
    except OSError as error:
        sys.exit(f"gpu-validate: {error}")

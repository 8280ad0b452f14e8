"""An image's own program does no work: it gets volumes and a network only once it has handed over."""

import json
import select
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.leaks import everything, leaked
from tests.system.launch.test_container import ids, with_entrypoint

pytestmark = pytest.mark.tier("docker")

TRAINER = """#!/usr/bin/python3
import contextlib, os, socket, time
for attempt in (
    lambda: open("/ckpt/model.pt", "w"),
    lambda: open("/ckpt/another disk/model.pt", "w"),
    lambda: open("/single.pt", "w"),
    lambda: open(os.environ["IN_SHM"], "w"),
    lambda: socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))),
    lambda: socket.socket(socket.AF_UNIX).connect("/service"),
):
    with contextlib.suppress(OSError):
        attempt()
print("a disk" if os.path.exists("/dev/disk0") else "no disk", flush=True)
time.sleep(600)
"""


@pytest.fixture
def checkpoints(tmp_path):
    """In a folder, on a file system mounted below it, by itself, and in the host's shared memory."""
    below = tmp_path / "ckpt/another disk"
    below.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", below], check=True)
    files = [below.with_name("model.pt"), below / "model.pt", tmp_path / "single.pt"]
    files.append(Path("/dev/shm", f"checkpoint-{uuid.uuid4()}"))
    for file in files:
        file.write_text("weights")
    yield files
    files[-1].unlink()
    subprocess.run(["umount", "--lazy", below], check=True)


@pytest.mark.parametrize("trusted", [False, True], ids=["by default", "trusted, so that the test can fail"])
def test_a_trainer_writes_nothing_and_reaches_nothing(docker, images, checkpoints, trusted):
    image = images.derive("test/trainer", files={"/train": TRAINER}, changes=['ENTRYPOINT ["/train"]'])
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as service:
        address = str(docker.engine.folder / f"service-{trusted}")  # its path must be short
        service.bind(address)
        service.listen()
        volumes = ["./ckpt:/ckpt:rw", "./single.pt:/single.pt", f"{address}:/service:ro"]
        keys = {"volumes": volumes, "network": "host", "ipc": "host", "devices": ["/dev/null:/dev/disk0"]}
        run = docker.run(
            image=image,
            docker={**keys, "hello-timeout": "3s", "trust-entrypoint": trusted},
            env={"PORT": server.getsockname()[1], "IN_SHM": str(checkpoints[-1])},
            expect={"packages": ["pip"]},
        )
        reached = select.select([server, service], [], [], 0)[0]
    assert (run.code, run.warnings) == (0, ["entrypoint-bypassed"]), run
    assert [file.read_text() for file in checkpoints] == ["" if trusted else "weights"] * 4
    assert len(reached) == (2 if trusted else 0)
    assert run.target["warnings"][0]["evidence"][0].endswith("a disk" if trusted else "no disk")


def test_wrappers_that_read_a_volume_or_write_to_one(docker, images):
    (docker.shared / "settings").write_text("export FROM_ENTRYPOINT=1")
    reads = with_entrypoint(images, "reads", f'set -e; . {docker.shared}/settings; exec "$@"')
    writes = with_entrypoint(images, "writes", f'set -e; touch {docker.shared}/$NAME.started; exec "$@"')
    docker.on_import("""
        name = os.environ["NAME"]
        assert name != "reads" or os.environ["FROM_ENTRYPOINT"]
        open(f"{SHARED}/{name}.checked", "w").close()
    """)
    keys = {
        "reads": {"image": reads},
        "writes": {"image": writes},
        "trusted": {"image": writes, "docker": {"trust-entrypoint": True}},
    }
    run = docker.run({name: docker.target(env={"NAME": name}, **keys[name]) for name in keys})
    assert run.code == 0, run
    assert {name: ids(target["warnings"]) for name, target in run.targets.items()} == {
        "reads": [],
        "writes": ["entrypoint-bypassed"],
        "trusted": [],
    }
    (warning,) = run.targets["writes"]["warnings"]
    assert "Read-only file system" in warning["evidence"][0]
    assert "trust-entrypoint" in warning["fix"]
    assert [path.stem for path in docker.shared.glob("*.started")] == ["trusted"]
    assert {path.stem for path in docker.shared.glob("*.checked")} == set(keys)


def test_a_mount_point_inside_a_volume(docker, images):
    for name in ("work", "cache"):
        (docker.folder / name).mkdir()
    image = with_entrypoint(images, "plain", 'exec "$@"')
    keys = {"volumes": ["./work:/work", "./cache:/work/.cache"], "workdir": "/work/run"}
    run = docker.run(image=image, docker=keys, expect={"packages": ["pip"]})
    assert (run.code, run.warnings) == (0, []), run


def test_no_argument_of_an_entrypoint_is_recorded(docker, images):
    arguments = ["--api-key=Hq3Wm7Ze9Rx1", "--customer", "a-private-name"]
    entrypoints = {
        "echoes": ["/bin/echo", *arguments],
        "shell": ["/bin/sh", "-c", f"echo $(echo 54pZmM29qKxX17rR | rev) {' '.join(arguments)}"],
    }
    targets = {
        name: docker.target(image=images.derive(f"test/{name}", changes=[f"ENTRYPOINT {json.dumps(words)}"]))
        for name, words in entrypoints.items()
    }
    run = docker.run(targets)
    evidence = [target["warnings"][0]["evidence"][0] for target in run.targets.values()]
    assert [line.partition(",")[0] for line in evidence] == ["echo", "sh"]
    assert leaked(["Rr71XxKq92MmZp45", "Hq3Wm7Ze9Rx1", "--customer", "a-private-name"], everything(run)) == []

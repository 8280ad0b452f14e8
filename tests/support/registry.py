"""A real image registry on loopback."""

import json
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.processes import eventually, tied

USER, PASSWORD = "tester", "tester-password"
_PASSWORD_HASH = "$2b$04$TUiVg28/6BfLcPaxhMqZPOxlwnmKkhRolD5SVYz1vNtU/0tfrNAta"


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(folder, *, login=False):
    """Yields its address. Registries that share a folder share their images."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "images")}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    if login:
        (folder / "htpasswd").write_text(f"{USER}:{_PASSWORD_HASH}\n")
        config["auth"] = {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}
    (folder / f"{port}.json").write_text(json.dumps(config))
    command = tied(["docker-registry", "serve", folder / f"{port}.json"])
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: _answers(port))
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def registry_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("registry")


@pytest.fixture(scope="session")
def registry(registry_folder):
    with serving(registry_folder) as address:
        yield address

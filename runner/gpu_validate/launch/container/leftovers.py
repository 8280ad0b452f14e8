"""Remove the containers of runners that were killed. As a program, this is what a container's guard runs."""

import contextlib
import sys
import time

import docker
from docker.errors import APIError

from gpu_validate.launch.container.engine import connect

PREFIX = "gpu-validate-"
EXPIRES = "gpu-validate.expires"  # a label: the Unix time after which no runner can be using the container


def remove(api: docker.APIClient, name: str) -> bool:
    try:
        api.remove_container(name, v=True, force=True)
    except APIError:  # it is gone, or going
        return False
    return True


def sweep(api: docker.APIClient) -> None:
    """Remove the expired containers of runners that died with their guards, as in a power cut."""
    with contextlib.suppress(APIError):
        for container in api.containers(all=True, filters={"label": EXPIRES}):
            expiry = container["Labels"][EXPIRES]
            # `docker commit` hands labels on, so the name must be ours too.
            is_ours = any(name.startswith(f"/{PREFIX}") for name in container["Names"])
            if is_ours and expiry.isdecimal() and int(expiry) < time.time():
                remove(api, container["Id"])


if __name__ == "__main__":
    client = connect()
    client.timeout = 30
    if not remove(client, sys.argv[1]):
        time.sleep(2)  # the engine may still have been creating it
        remove(client, sys.argv[1])

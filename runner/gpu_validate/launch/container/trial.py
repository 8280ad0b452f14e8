"""What an entrypoint gets until it has shown that it hands over: it may be the image's own application."""

import os
import re
from dataclasses import replace
from pathlib import Path

from gpu_validate.launch.order import Order
from gpu_validate_suites.probes.files import read

_VOLUME = re.compile(r"(.+?):(/[^:]*)(?::(.*))?")
_PRIVATE_IPC = (None, "none", "private", "shareable")


def confined(order: Order, *, local_engine: bool) -> Order | None:
    """The order for a trial with nothing to write to or to reach. None if the target is confined already."""
    docker = order.target.docker
    volumes = {
        inside: bind for each in docker.volumes for inside, bind in _read_only(each, local_engine).items()
    }
    withheld = {
        "volumes": tuple(volumes.values()),
        "network": "none",
        "ipc": docker.ipc if docker.ipc in _PRIVATE_IPC else None,  # the host's /dev/shm is writable
        "devices": tuple(each for each in docker.devices if _is_gpu(each)),  # not disks, nor InfiniBand
    }
    if all(getattr(docker, key) == value for key, value in withheld.items()):
        return None
    target = order.target.model_copy(update={"docker": docker.model_copy(update=withheld)})
    return replace(order, target=target, trial=True)


def _read_only(volume: str, local_engine: bool) -> dict[str, str]:
    """The binds that stand in for a volume, by their path in the container."""
    match = _VOLUME.fullmatch(volume)
    assert match
    source, inside = match[1], match[2].rstrip("/") or "/"
    if Path(source).is_socket() or Path(source).is_fifo() or source.endswith(".sock"):
        return {}  # a read-only mount stops neither
    options = ",".join(
        ["ro", *(each for each in (match[3] or "").split(",") if each not in ("", "ro", "rw"))]
    )
    binds = {inside: f"{source}:{inside}:{options}"}
    # Before Docker 25, a mount below a read-only one stays writable.
    for below in _mounts_below(source) if local_engine else ():
        path = f"{inside.rstrip('/')}/{below}"
        binds[path] = f"{source}/{below}:{path}:{options}"
    return binds


def _mounts_below(folder: str) -> list[str]:
    top = Path(os.path.realpath(folder))
    escaped = (line.split()[4] for line in read("/proc/self/mountinfo").splitlines())
    points = {Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), each)) for each in escaped}
    return sorted(str(point.relative_to(top)) for point in points if top in point.parents)


def _is_gpu(device: str) -> bool:
    """Whether a device is a GPU. A trial keeps those, since wrappers often look at them."""
    return bool(re.search(r"/gpu=|^/dev/(nvidia|kfd|dri|dxg|cambricon)", device))

"""The GPUs' device nodes, and whether this process may use them."""

from __future__ import annotations

import errno
import os
import re
from typing import Mapping

from gpu_validate_suites.contract.facts.machine import Node
from gpu_validate_suites.probes.files import entries

NVIDIA_CONTROL, NVIDIA_UVM, KFD = "/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/kfd"
NVIDIA_GPU, RENDER = r"/dev/nvidia\d+", r"/dev/dri/renderD\d+"


def describe() -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for path in (f"{folder}/{name}" for folder in ("/dev", "/dev/dri") for name in entries(folder)):
        if path in (NVIDIA_CONTROL, NVIDIA_UVM, KFD) or re.fullmatch(f"{NVIDIA_GPU}|{RENDER}", path):
            try:
                status = os.stat(path)
            except OSError:
                continue
            mode = f"{status.st_mode & 0o777:04o}"
            nodes[path] = {"error": _refusal(path), "group": status.st_gid, "mode": mode}
    return nodes


def matching(nodes: Mapping[str, Node], pattern: str) -> dict[str, Node]:
    return {path: node for path, node in nodes.items() if re.fullmatch(pattern, path)}


def withheld(nodes: Mapping[str, Node], control: str, pattern: str) -> bool:
    """Whether a scheduler has left the driver open and every GPU shut, as for a job that asked for none."""
    errors = {node["error"] for node in matching(nodes, pattern).values()}
    return errors == {"EPERM"} and control in nodes and nodes[control]["error"] != "EPERM"


def _refusal(path: str) -> str | None:
    # Opening a GPU's own node starts the GPU, which takes seconds and can hang. A refusal comes before that.
    if path != NVIDIA_CONTROL and os.access(path, os.R_OK | os.W_OK):
        return None
    try:
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        return errno.errorcode.get(error.errno or 0, "EIO")
    return None

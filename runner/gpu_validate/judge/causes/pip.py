"""Word the pip command that fits a target."""

import re
import shlex

from gpu_validate.judge.knowledge.versions import public
from gpu_validate.judge.situation import Situation

_TORCH_INDEXES = "https://download.pytorch.org/whl"


def pip(seen: Situation, *arguments: str) -> str:
    """A bare `pip` might belong to another environment than the interpreter that the target names."""
    program = [seen.target.python, "-m", "pip"] if seen.target.python else ["pip"]
    return shlex.join([*program, *arguments])


def reinstall(seen: Situation, name: str, *options: str) -> str:
    """The same release again, and nothing else."""
    version = seen.evidence.get("versions", {}).get(name, "")
    flavour = re.search(r"\+(cpu|cu\d+|rocm[\d.]*\d|xpu)$", version)
    index = ["--index-url", torch_index(flavour[1])] if flavour else []
    pinned = f"{name}=={public(version)}" if version else name
    return pip(seen, "install", "--force-reinstall", "--no-deps", *options, pinned, *index)


def torch_index(flavour: str) -> str:
    return f"{_TORCH_INDEXES}/{flavour}"

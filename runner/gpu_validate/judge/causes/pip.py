"""Word the pip command that fits a target."""

import re
import shlex

from gpu_validate.judge.knowledge.versions import public
from gpu_validate.judge.situation import Situation

_TORCH_INDEXES = "https://download.pytorch.org/whl"


def pip(seen: Situation, *arguments: str) -> str:
    """A pip command for the target's interpreter. A bare `pip` may belong to another environment."""
    program = [seen.target.python, "-m", "pip"] if seen.target.python else ["pip"]
    return shlex.join([*program, *arguments])


def reinstall(seen: Situation, name: str, *options: str) -> str:
    """The command that reinstalls the same release of a package, and nothing else."""
    version = seen.evidence.get("versions", {}).get(name, "")
    flavour = re.search(r"\+(cpu|cu\d+|rocm[\d.]*\d|xpu)$", version)
    index = ["--index-url", torch_index(flavour[1])] if flavour else []
    pinned = f"{name}=={public(version)}" if version else name
    return pip(seen, "install", "--force-reinstall", "--no-deps", *options, pinned, *index)


def torch_index(flavour: str) -> str:
    return f"{_TORCH_INDEXES}/{flavour}"

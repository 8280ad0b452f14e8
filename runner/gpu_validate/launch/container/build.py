"""Build an image with the docker command, which unlike the SDK knows BuildKit."""

import re
import tempfile
from pathlib import Path

from gpu_validate.launch.command import Command
from gpu_validate.launch.container.engine import Engine
from gpu_validate.launch.masking import Mask
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import ObstacleError
from gpu_validate.matrix.model import Build
from gpu_validate_suites.agent.wire import Tail

# Arguments travel as variables, out of sight of `ps`, but for those that would steer the command itself.
_STEERING = re.compile(r"(DOCKER|BUILDKIT|BUILDX|LD|SSL|SSH|XDG)_.*|PATH|HOME|TMPDIR|.*_PROXY", re.IGNORECASE)
_STEP = re.compile(r"Step (\d+)/(\d+) :|#\d+ \[(?:\S+ +)?(\d+)/(\d+)\]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# What the two builders print around the failing step's own output.
_HOUSEKEEPING = re.compile(
    r"^( ---> |Removing intermediate container |Sending build context "
    r"|-{6,}$| +\d+ \| |\S*Dockerfile:\d+$).*\n?",
    re.MULTILINE,
)


def tag_for(name: str) -> str:
    return "gpu-validate/" + ("-".join(re.findall("[a-z0-9]+", name.lower()[:100])) or "target")


def build(order: Order, engine: Engine, recipe: Build) -> str:
    """Returns the image's id, since another run may move the tag."""
    tag = tag_for(order.target.name)
    order.stage(f"building {tag}")
    hidden = {name: value for name, value in recipe.args.items() if not _STEERING.fullmatch(name)}
    options = {"tag": tag, "file": recipe.file, "target": recipe.target, "network": recipe.network}
    arguments = ["docker", "build", "--force-rm", *(["--pull"] if order.target.pull == "always" else [])]
    arguments += [f"--{option}={value}" for option, value in options.items() if value]
    for name, value in recipe.args.items():
        arguments.append(f"--build-arg={name}" if name in hidden else f"--build-arg={name}={value}")
    log = _Log(order)
    try:
        scratch = tempfile.TemporaryDirectory(prefix="gpu-validate-")
    except OSError as error:
        raise ObstacleError("start-refused", f"`build` needs a temporary folder: {error.strerror}") from None
    with scratch as folder:
        id_file = Path(folder, "id")
        try:
            command = Command([*arguments, f"--iidfile={id_file}", str(recipe.context)], hidden)
        except OSError as error:
            message = f"`build` needs the docker command: {error.strerror}"
            raise ObstacleError("engine-unreachable", message) from None
        with command:
            command.finish(order, log.feed, log.feed)
        if command.code == 0 and id_file.exists():
            return id_file.read_text().strip()
    engine.confirm_alive()
    output = Mask(recipe.args)(_HOUSEKEEPING.sub("", _COLOUR.sub("", str(log.tail))))
    if "buildx component is missing" in output:
        raise ObstacleError("start-refused", "the docker command lacks its buildx plug-in", output)
    raise ObstacleError("build-failed", f"docker build {command.fate}", output)


class _Log:
    """Progress shows the steps alone: what a step prints may be a part of a secret, which no mask knows."""

    def __init__(self, order: Order) -> None:
        self.tail = Tail()
        self._order = order
        self._step = (0, 0)

    def feed(self, data: bytes) -> None:
        self.tail.feed(data)
        for match in _STEP.finditer(data.decode(errors="replace")):
            self._step = (int(match[1] or match[3]), int(match[2] or match[4]))
        step, steps = self._step
        if 0 < step <= steps:
            self._order.activity(f"building, step {step} of {steps}", (step - 1) / steps)

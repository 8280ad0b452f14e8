"""Which nodes to ask for. One that is down would keep the whole job in the queue for ever."""

import os
import re
from typing import NamedTuple

from gpu_validate.launch.command import CannotStart, Command
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import ObstacleError
from gpu_validate.matrix import hostlist
from gpu_validate.matrix.model import Slurm

# A star is for one that does not respond.
_OUT_OF_SERVICE = re.compile(r"^(down|drain|fail|inval|future)|\*$")
_PICKS_NODES = re.compile(r"-[pwxCF]|--(part|nodelist|nodefile|exclude|constraint|reservation|clusters?)")


class Node(NamedTuple):
    name: str
    partition: str  # the default one ends in a star
    state: str
    reason: str

    @property
    def is_down(self) -> bool:
        return bool(_OUT_OF_SERVICE.search(self.state))


class Selection(NamedTuple):
    wanted: int | list[str]  # how many, or which
    down: list[Node]


def select(order: Order, slurm: Slurm) -> Selection:
    wanted = slurm.nodes if isinstance(slurm.nodes, int) else hostlist.expand(slurm.nodes)
    # Inside a job the nodes are ours already, even while they are being drained.
    if "SLURM_JOB_ID" in os.environ:
        return Selection(wanted, [])
    known = _known(order)
    if isinstance(wanted, list):
        by_name = {node.name: node for node in known}
        if unknown := [name for name in wanted if name not in by_name]:
            raise ObstacleError("start-refused", f"Slurm has no node {hostlist.compress(unknown)}")
        return _split([by_name[name] for name in wanted])
    partition = slurm.partition or os.environ.get("SLURM_PARTITION")
    pool = {node.name: node for node in known if _is_in(node, partition)}
    everything = _split(list(pool.values()))
    # With enough healthy nodes the scheduler chooses, and the others are not what was asked about.
    falls_short = len(pool) - len(everything.down) < wanted <= len(pool)
    return (
        everything if falls_short and not any(map(_PICKS_NODES.match, slurm.args)) else Selection(wanted, [])
    )


def _split(nodes: list[Node]) -> Selection:
    return Selection(
        [node.name for node in nodes if not node.is_down], [node for node in nodes if node.is_down]
    )


def _is_in(node: Node, partitions: str | None) -> bool:
    return node.partition.rstrip("*") in partitions.split(",") if partitions else node.partition.endswith("*")


def _known(order: Order) -> list[Node]:
    listing = ask(order, "sinfo", "--all", "--noheader", "--Node", "--format=%N|%P|%T|%E")
    rows = (line.split("|", 3) for line in listing.splitlines())
    return [Node(*row) for row in rows if len(row) == 4]


def start(*arguments: str) -> Command:
    """Start one of Slurm's commands."""
    try:
        # These would narrow what sinfo shows, or change how it does.
        return Command(
            arguments, without=("SINFO_PARTITION", "SINFO_FORMAT", "SLURM_STDOUTMODE", "SLURM_STDERRMODE")
        )
    except CannotStart as error:
        message = f"cannot start {arguments[0]}: {error}; run this where Slurm's commands are"
        raise ObstacleError("start-refused", message) from None


def ask(order: Order, *arguments: str) -> str:
    output, errors = bytearray(), bytearray()
    with start(*arguments) as command:
        if not command.finish(order, output.extend, errors.extend, within=order.silence_limit):
            raise ObstacleError(
                "start-refused", f"{arguments[0]} gave no answer in {order.silence_limit:g} s"
            )
    if command.code:
        raise ObstacleError(
            "start-refused", f"{arguments[0]} {command.ending}", errors.decode(errors="replace")
        )
    return output.decode(errors="replace")

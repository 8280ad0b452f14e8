"""What differs from one place to the next. A place is registered on the key of `Target` that chooses it."""

from typing import NamedTuple


class Place(NamedTuple):
    module: str  # of `launch`, with `run(order) -> list[Transcript]`
    is_remote: bool = True  # another program starts the agent, so its variables travel in the request
    shares_files: bool = False  # it sees the runner's files at the same paths
    has_nodes: bool = False  # a scheduler hands out nodes with their GPUs, and each becomes a target
    takes_image: bool = False
    needs_heartbeat: bool = True  # its connection can be lost without being closed


# Those of a target that has no such key.
LOCAL = Place("local", is_remote=False, shares_files=True, needs_heartbeat=False)
CONTAINER = Place("container.run", is_remote=False, takes_image=True)

"""How much of a GPU's memory a check may take, so that another job on it can go on growing."""

from __future__ import annotations

from typing import NamedTuple

from gpu_validate_suites.backends.native import sensors
from gpu_validate_suites.backends.native.context import Context

MIB = 1 << 20
SHARE_BESIDE_A_JOB = 1 / 3


class Room(NamedTuple):
    free: int  # bytes
    total: int
    beside_a_job: bool

    @property
    def usable(self) -> int:
        return int(self.free * SHARE_BESIDE_A_JOB) if self.beside_a_job else self.free


def measure(context: Context) -> Room:
    """The free memory, and whether a job holds some. One in another PID namespace is on no list."""
    facts = context.facts
    free, total = context.free_memory(), facts["memory"]
    # Our own context takes some too, most of it as stack for each thread that the chip can hold.
    own = context.allocated + min(128 * MIB + 5 * MIB * facts["multiprocessors"], total // 20)
    if sensors.is_shared(context):
        own += total // 4  # a desktop is no job
    hidden_job = total - free > own and not facts.get("integrated")
    return Room(free, total, hidden_job or context.has_listed_job)

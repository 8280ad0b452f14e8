"""Tell the kernel's OOM killer from any other SIGKILL, by the counter of this process's control group."""

from __future__ import annotations

import posixpath
import re

from gpu_validate_suites.probes.files import read

SIGNAL = 9

# By the controllers of a line in /proc/self/cgroup: version 1, then version 2.
_COUNTERS = {"memory": "/sys/fs/cgroup/memory{}/memory.oom_control", "": "/sys/fs/cgroup{}/memory.events"}


def kills() -> int:
    """How many processes of the group were killed so far; 0 where that cannot be read."""
    groups = dict(line.split(":", 2)[1:] for line in read("/proc/self/cgroup").splitlines())
    for controller, counter in _COUNTERS.items():
        # A container sees only the end of the path, and a group may leave memory to its parent.
        group = groups.get(controller)
        while group:
            if count := re.search(r"^oom_kill (\d+)", read(counter.format(group)), re.MULTILINE):
                return int(count[1])
            group = posixpath.dirname(group) if group != "/" else None
    return 0

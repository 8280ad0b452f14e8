"""The table of suites. The levels, the agent's schedule and the judge's idea of each follow from it."""

from __future__ import annotations

from typing import Literal, NamedTuple

Level = Literal["quick", "standard", "burn"]


class Suite(NamedTuple):
    level: Level | None  # the lowest that has it
    # What it cannot run without. `kernels` are the built-in ones, and a `driver` is CUDA's or ROCm's.
    needs: Literal["nothing", "framework", "torch", "driver", "kernels"]
    # `always`: in every back end's worker, whatever was chosen. `shared`: there too, if it was.
    # `alone`: with no other worker alive, since it measures or fills the GPUs. `apart`: by code of its own.
    runs: Literal["always", "shared", "alone", "apart"]


# In the order in which they run and are shown.
SUITES = {
    "versions": Suite("quick", "nothing", "always"),
    "devices": Suite("quick", "driver", "always"),
    "scatter": Suite("quick", "framework", "shared"),
    "finite": Suite("quick", "framework", "shared"),
    "compute": Suite("quick", "framework", "shared"),
    "health": Suite("quick", "driver", "apart"),
    "memory": Suite("standard", "kernels", "alone"),
    "bandwidth": Suite("standard", "kernels", "alone"),
    "collectives": Suite("standard", "torch", "alone"),
    "dataloader": Suite("standard", "torch", "shared"),
    "stress": Suite("burn", "kernels", "alone"),
    "compile": Suite(None, "framework", "shared"),
    "pytest": Suite(None, "nothing", "apart"),
}

_ASCENDING = ("quick", "standard", "burn")
LEVELS = {
    level: tuple(name for name, suite in SUITES.items() if suite.level in _ASCENDING[: position + 1])
    for position, level in enumerate(_ASCENDING)
}

FRAMEWORKS = ("torch", "tensorflow")

# The check that runs on every device whatever the suites. Nothing else shows that a device was exercised.
FIRST_COMPUTATION = "devices.computes"

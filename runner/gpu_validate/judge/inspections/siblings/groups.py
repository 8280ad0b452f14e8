"""Sort GPUs into the groups that can be compared."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from gpu_validate.judge.gpus import Gpu
from gpu_validate_suites.contract.messages import Result

BURNS = ("stress.burn", "stress.products")

Measured = Mapping[str, list[Result]]  # the checks that passed, by their name


def split(gpus: Iterable[Gpu], key: Callable[[Gpu], Hashable]) -> list[list[Gpu]]:
    """The groups that have a key in common, and more than one GPU."""
    groups = defaultdict(list)
    for gpu in gpus:
        groups[key(gpu)].append(gpu)
    return [group for group in groups.values() if len(group) > 1]


def readings(results: Iterable[Result], name: str) -> dict[str, float]:
    """One metric, by device."""
    return {
        each["device"] or "": each["metrics"][name]["value"]
        for each in results
        if name in each.get("metrics", {})
    }


def of_one_size(gpus: Sequence[Gpu], burns: Sequence[Result]) -> list[list[Gpu]]:
    sides = readings(burns, "side")
    return split((gpu for gpu in gpus if gpu.name in sides), lambda gpu: sides[gpu.name])

"""Declare checks, and expand them into cases: one per device and combination of parameters."""

from __future__ import annotations

import importlib
import itertools
from typing import Any, Callable, Iterable, Iterator, Literal, NamedTuple, Sequence, TypeVar

from gpu_validate_suites.contract.frameworks import Capability, backends_with
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Planned, planned

Function = TypeVar("Function", bound=Callable[..., None])
Scope = Literal["device", "gpu", "pair", "backend"]

_MOST_FOR_ALL_PAIRS = 16
_SPREAD = 8  # one partition of each GPU, in a machine that has eight or fewer


class Check(NamedTuple):
    suite: str
    function: Callable[..., None]
    needs: Capability | None
    per: Scope
    together: bool
    sustained: bool
    parameters: dict[str, Sequence[object]]

    @property
    def name(self) -> str:
        return f"{self.suite}.{self.function.__name__}"

    @property
    def backends(self) -> list[str]:
        return backends_with(self.needs)


class Case(NamedTuple):
    check: Check
    backend: str
    devices: tuple[str, ...]
    arguments: dict[str, object]

    @property
    def id(self) -> CheckId:
        return CheckId(self.check.name, self.backend, *self.devices, *self.arguments.values())

    def as_planned(self) -> Planned:
        return planned(self.id, self.backend, self.devices[0] if self.devices else None)


_CHECKS: list[Check] = []


def check(
    needs: Capability | None = None,
    *,
    per: Scope = "device",
    together: bool = False,
    sustained: bool = False,
    **parameters: Sequence[Any],
) -> Callable[[Function], Function]:
    """Register a function as a check of the suite that its module is named after.

    It runs under each back end that has the capability which it `needs`. `per` says what it is called with:
    each `device`, each device but the CPU (`gpu`), each ordered `pair` of those, or the `backend` once.
    `together` runs its cases at the same time, in threads. `sustained` adds the run's `duration` to its
    deadline. Every other keyword is a parameter and its values. A function that has an argument named `meter`
    is given a `Meter`, and one with `publish` a way to add to the back end's facts.
    """

    def register(function: Function) -> Function:
        suite = function.__module__.rpartition(".")[2]
        _CHECKS.append(Check(suite, function, needs, per, together, sustained, parameters))
        return function

    return register


def checks_of(suite: str) -> list[Check]:
    importlib.import_module(f"gpu_validate_suites.checks.{suite}")
    return [each for each in _CHECKS if each.suite == suite]


def pairs(gpus: Sequence[str]) -> list[tuple[str, str]]:
    """Every ordered pair. Of many partitions: each with its neighbours, and all pairs of an even spread."""
    count = len(gpus)
    spread = {(2 * part + 1) * count // (2 * _SPREAD) for part in range(_SPREAD)}
    return [
        (gpus[one], gpus[other])
        for one, other in itertools.permutations(range(count), 2)
        if count <= _MOST_FOR_ALL_PAIRS or abs(one - other) == 1 or {one, other} <= spread
    ]


def cases(checks: Iterable[Check], backend: str, devices: Sequence[str]) -> Iterator[Case]:
    gpus = [name for name in devices if name != "cpu"]
    subjects: dict[Scope, Sequence[tuple[str, ...]]] = {
        "device": [(name,) for name in devices],
        "gpu": [(name,) for name in gpus],
        "pair": pairs(gpus),
        "backend": [()],
    }
    for each in checks:
        if backend in each.backends:
            for subject, *values in itertools.product(subjects[each.per], *each.parameters.values()):
                yield Case(each, backend, subject, dict(zip(each.parameters, values)))  # type: ignore[arg-type]

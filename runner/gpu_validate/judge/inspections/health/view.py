"""What a check of health is given, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gpu_validate.judge.gpus import Gpu
from gpu_validate_suites.contract.facts.monitor import GpuReadings
from gpu_validate_suites.contract.kinds import Kind
from gpu_validate_suites.contract.messages import Result

Weight = Literal["fault", "warning"]


class State(NamedTuple):
    message: str
    kind: Kind | None = None  # the cause that it is a sign of
    weight: Weight = "fault"


@dataclass(frozen=True)
class View:
    """One GPU at one moment: before the run, or after it."""

    gpu: Gpu
    now: GpuReadings
    earlier: GpuReadings  # empty before the run
    loads: Sequence[Result]  # the burn-ins that it has been through
    siblings: Sequence[GpuReadings]  # every GPU of its model that the monitor lists, itself included

    @property
    def for_a_server(self) -> Weight:
        """The weight of a state that fails a data-centre GPU, and that a desktop may live with."""
        return "fault" if self.gpu.is_data_centre else "warning"

    @property
    def load_seconds(self) -> float:
        return sum(load.get("seconds", 0) for load in self.loads)

    def under_load(self, metric: str) -> list[float]:
        return [each["metrics"][metric]["value"] for each in self.loads if metric in each.get("metrics", {})]


# By the name in its id: the function, and the reading that it cannot do without.
Checks = dict[str, tuple[Callable[[View], State], str]]

"""What a check that measures is given: the run's settings, and a place for its readings."""

from __future__ import annotations

from typing import Callable, Mapping, Sequence

from gpu_validate_suites.contract.messages import Metric


class Meter:
    """A check's settings and readings. The readings are reported whether it passes or fails."""

    def __init__(
        self,
        duration: float,
        floors: Mapping[str, float],
        baseline: float | None,
        progress: Callable[[float], None],
    ) -> None:
        self.duration = duration  # of a sustained check, in seconds
        self.floors = floors  # from `expect`, in GB/s: memory, host, peer, collective
        self.baseline = baseline  # a `rate` under this would be a regression, so it is worth taking again
        self.progress = progress  # call with the share done, 0 to 1
        self.busy_gpus: Sequence[str] = ()  # by PCI address: the monitor saw another job on them
        self.mig_instances: Sequence[str] = ()  # the devices that are
        self.remark = ""  # the message of the check, if it passes
        self.metrics: dict[str, Metric] = {}
        self.series: dict[str, list[tuple[float, float]]] = {}

    def record(self, name: str, value: float, unit: str) -> None:
        """Record a metric. Baselines and fleets compare the one named `rate`; `floor` is its limit."""
        self.metrics[name] = {"value": value, "unit": unit}

    def sample(self, name: str, seconds: float, value: float) -> None:
        """Add a point to a curve. Put the unit in the name: `temperature (C)`."""
        self.series.setdefault(name, []).append((round(seconds, 1), value))

"""What every way of launching is given. Each is a module with `run(order) -> list[Transcript]`."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from gpu_validate.launch import user_tests
from gpu_validate.matrix.model import Target
from gpu_validate_suites.messages import Request
from gpu_validate_suites.requirements import canonical


class Watcher:
    """Hears, from any thread, what each target is doing. This one keeps it to itself."""

    def stage(self, target: str, text: str) -> None:
        """A step that a log should keep: pulling, building, waiting, running."""

    def activity(self, target: str, text: str, share: float | None = None) -> None:
        """A passing detail for a live display. `share` is how far the stage is, from 0 to 1."""

    def finished(self, target: str) -> None:
        """The target, or one node of it, has nothing more to do."""


@dataclass(frozen=True)
class Order:
    target: Target
    watcher: Watcher
    stop: threading.Event  # set when the run is interrupted: clean up and return what there is
    turn: AbstractContextManager[
        object
    ]  # held while the agent runs, so that users of the same GPUs take turns
    baseline_rates: Mapping[str, float]

    @property
    def timeout(self) -> float:
        target = self.target
        return target.timeout + (target.duration if "stress" in target.selected_suites else 0.0)

    def request(self, *, with_env: bool = False, heartbeat: float | None = None) -> Request:
        target, expect = self.target, self.target.expect
        return {
            "accelerator": target.accelerator,
            "hardware": target.hardware,
            "frameworks": None if target.frameworks is None else list(target.frameworks),
            "suites": list(target.selected_suites),
            "packages": list(dict.fromkeys(canonical(package.name) for package in expect.packages)),
            "imports": list(expect.imports),
            "env": dict(target.env) if with_env else {},
            "timeout": self.timeout,
            "check_timeout": target.check_timeout,
            "duration": target.duration,
            "floors": {name: floor for name, floor in expect.bandwidth if floor},
            "baseline_rates": dict(self.baseline_rates),
            "heartbeat": heartbeat,
            "pytest": user_tests.request(target),
        }

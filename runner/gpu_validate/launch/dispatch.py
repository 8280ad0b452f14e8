"""Choose how a target is launched."""

from collections.abc import Hashable
from dataclasses import replace
from importlib import import_module

from gpu_validate.launch.masking import Mask, MaskedWatcher
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import ObstacleError, Transcript
from gpu_validate.matrix.model import Target
from gpu_validate_suites.probes import machine


def launch(order: Order) -> list[Transcript]:
    """One transcript, or one for each Slurm node."""
    target = order.target
    mask = Mask(target.env, target.build.args if target.build else {})
    # Only the way that is used is imported: the Docker SDK alone takes longer than the rest of a start.
    way = import_module(f"gpu_validate.launch.{_way(target)}")
    try:
        return list(way.run(replace(order, watcher=MaskedWatcher(order.watcher, mask))))
    except ObstacleError as error:
        return [error.transcript(target.name)]


def _way(target: Target) -> str:
    if target.image or target.build:
        return "container.run"
    if target.slurm:
        return "slurm.run"
    return "launcher" if target.launcher else "local"


def gpus_used_by(target: Target) -> Hashable | None:
    """Targets with the same answer take turns. None is for those that need wait for no one."""
    if not target.hardware or target.accelerator == "cpu" or target.slurm:
        return None
    if target.launcher:
        return target.launcher
    # An engine may have GPUs that this process cannot see.
    if target.image or target.build or machine.resolve(target.accelerator, hardware=True) != "cpu":
        return "this machine"
    return None

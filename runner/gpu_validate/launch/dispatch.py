"""Choose how a target is launched."""

from collections.abc import Hashable

from gpu_validate.launch import local
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import Transcript
from gpu_validate.matrix.model import Target
from gpu_validate_suites.probes import machine


def launch(order: Order) -> list[Transcript]:
    """One transcript, or one for each Slurm node."""
    return local.run(order)


def gpus_used_by(target: Target) -> Hashable | None:
    """Targets with the same answer take turns. None is for those that need wait for no one."""
    if not target.hardware or target.accelerator == "cpu" or target.slurm:
        return None
    if target.launcher:
        return target.launcher
    return None if machine.resolve(target.accelerator, hardware=True) == "cpu" else "this machine"

"""Read what the vendor's management interface says of each GPU, while no worker of ours is on them."""

from __future__ import annotations

from gpu_validate_suites.agent.worker import Worker


def run(worker: Worker) -> None:
    worker.publish(worker.job["name"], {"exclusive": False})

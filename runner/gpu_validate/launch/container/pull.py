"""Pull an image, showing how far it is, and give up on a registry that has stalled."""

import contextlib
import time
from typing import Any

from docker.errors import DockerException
from docker.types import CancellableStream

from gpu_validate.launch.container.engine import Engine, connect, words
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import ObstacleError
from gpu_validate.launch.waiting import any_done, in_background

_DOWNLOADED = ("Verifying Checksum", "Download complete", "Extracting")
_IN_PLACE = ("Pull complete", "Already exists")


def pull(order: Order, engine: Engine, image: str) -> None:
    order.stage(f"pulling {image}")
    transfer = _Transfer(order)
    done = in_background(transfer.run, image)
    try:
        while not any_done(done):
            order.raise_if_stopped()
            # Unpacking a large layer can be silent for long, and no registry is involved in it.
            timeout = max(order.silence_limit, order.timeout if transfer.layers.downloaded else 0)
            if time.monotonic() - transfer.last_news > timeout:
                raise ObstacleError("pull-failed", f"the pull of {image} made no progress in {timeout:g} s")
    finally:
        transfer.cancel()
    if error := done.exception() or done.result():
        engine.confirm_alive()
        raise ObstacleError("pull-failed", f"{image} could not be pulled", words(error))


class Layers:
    """How far each layer is. Its download and its unpacking count half each."""

    def __init__(self) -> None:
        self._shares: dict[str, float] = {}
        self._sizes: dict[str, int] = {}

    def update(self, event: dict[str, Any]) -> None:
        layer, status, detail = event.get("id", ""), event.get("status"), event.get("progressDetail") or {}
        part = min(1.0, detail.get("current", 0) / detail["total"]) if detail.get("total", 0) > 0 else 0.0
        if status == "Pulling fs layer":
            self._shares[layer] = 0.0
        elif status == "Downloading":
            self._shares[layer] = min(part, 0.999) / 2
            self._sizes[layer] = max(0, detail.get("total", 0))
        elif status in _DOWNLOADED:
            self._shares[layer] = 0.5 + min(part, 0.999) / 2
        elif status in _IN_PLACE:
            self._shares[layer] = 1.0

    @property
    def downloaded(self) -> bool:
        return min(list(self._shares.values()), default=0.0) >= 0.5

    @property
    def share(self) -> float | None:
        total = sum(self._sizes.values())
        return (
            sum(size * self._shares[layer] for layer, size in self._sizes.items()) / total if total else None
        )

    def __str__(self) -> str:
        return f"{sum(share == 1 for share in self._shares.values())} of {len(self._shares)} layers"


class _Transfer:
    def __init__(self, order: Order) -> None:
        self.layers = Layers()
        self.last_news = time.monotonic()
        self._order = order
        self._responses: list[Any] = []

    def run(self, image: str) -> str | None:
        """Returns the error that the engine reports in mid-stream, if any."""
        latest: dict[str | None, object] = {}
        with connect() as api:
            api.hooks["response"].append(lambda response, **_: self._responses.append(response))
            for event in api.pull(image, stream=True, decode=True):
                if error := event.get("errorDetail", {}).get("message") or event.get("error"):
                    return str(error)
                # Newer engines repeat themselves while nothing moves.
                if latest.get(event.get("id")) != event:
                    latest[event.get("id")], self.last_news = event, time.monotonic()
                    self.layers.update(event)
                    self._order.activity(f"pulling {image}: {self.layers}", self.layers.share)
        return None

    def cancel(self) -> None:
        """Close the stream: the engine goes on pulling for as long as someone listens."""
        for response in self._responses:
            with contextlib.suppress(DockerException, OSError, AttributeError):
                CancellableStream(iter(()), response).close()

"""The exchange with an agent, which is the same however the agent was started."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Literal, Protocol

from gpu_validate.launch import bundle
from gpu_validate.launch.order import Order
from gpu_validate.launch.waiting import any_done, in_background
from gpu_validate_suites.agent import turns

OVERTIME = 8.0  # after the agent's own deadline; one that misses this too is frozen
PARTING = 3.0  # for an agent to end its workers and exit
BEATS = 12  # within the time that an agent waits for one

Sink = Callable[[bytes], None]
# Why the runner ended it: no hello came, the deadline passed, or a signal arrived.
Cutoff = Literal["silent", "overdue", "stopped"]


class Channel(Protocol):
    """The standard streams of something that was started with the bootstrap."""

    def write(self, data: bytes) -> None: ...

    def carry(self, output: Sink, errors: Sink) -> None:
        """Pass on what it prints, until it has ended."""

    def hang_up(self) -> None:
        """Close its input, which tells an agent to end."""

    def kill(self) -> None: ...


class Audience:
    """Takes in the output of one agent, or of one on each node, and marks how far they have come."""

    def __init__(self, nonce: str) -> None:
        self.nonce = nonce
        self.python_started: Future[float] = Future()
        self.greeted: Future[float] = Future()
        self.finished: Future[float] = Future()
        self.claim: list[str] | None = None  # the GPUs whose turn the agent wants us to take for it
        self.waited = 0.0  # seconds that it has waited for its turn

    def feed(self, data: bytes) -> None:
        raise NotImplementedError

    def feed_errors(self, data: bytes) -> None:
        raise NotImplementedError


def reach(milestone: Future[float]) -> None:
    if not milestone.done():
        milestone.set_result(time.monotonic())


def converse(order: Order, channel: Channel, audience: Audience, hello_timeout: float) -> Cutoff | None:
    """Send the suites, listen to the end, and leave nothing running."""
    hello_due = time.monotonic() + hello_timeout
    over: Future[float] = Future()
    ended = in_background(channel.carry, audience.feed, audience.feed_errors)
    turn, granted = None, False
    try:
        in_background(_send, channel, bundle.payload(order, audience.nonce), audience, order.heartbeat, over)
        cutoff = None
        while not cutoff and not any_done(ended, audience.finished):
            cutoff = _cutoff(order, audience, hello_due)
            if audience.claim is not None and not granted:
                turn = turn or turns.Turn(audience.claim)
                if granted := turn.take():
                    in_background(channel.write, turns.GRANTED)
    finally:
        reach(over)
        channel.hang_up()
        if not any_done(ended, within=PARTING if audience.greeted.done() else 0):
            channel.kill()
        if turn:
            turn.release()
    if any_done(ended, within=PARTING):
        ended.result()
    return cutoff


def _cutoff(order: Order, audience: Audience, hello_due: float) -> Cutoff | None:
    now = time.monotonic()
    if order.stop.is_set():
        return "stopped"
    if audience.greeted.done():
        due = audience.greeted.result() + audience.waited + order.timeout + OVERTIME
        return "overdue" if now > due else None
    if audience.python_started.done():
        hello_due = audience.python_started.result() + order.patience
    return "silent" if now > hello_due else None


def _send(
    channel: Channel, payload: bytes, audience: Audience, heartbeat: float | None, over: Future[float]
) -> None:
    # Only our bootstrap may get it: an entrypoint that is a shell would run the zip file as a script.
    while not any_done(audience.python_started, over):
        pass
    # If the other end is gone, its output says why.
    with contextlib.suppress(OSError, ValueError):
        if not over.done():
            channel.write(payload)
        while heartbeat and not any_done(over, within=heartbeat / BEATS):
            channel.write(b".")

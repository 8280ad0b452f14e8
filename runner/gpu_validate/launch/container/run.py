"""Pull or build, then start containers until one has an agent in it."""

import posixpath
import re
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from gpu_validate.launch import interpreters
from gpu_validate.launch.container import devices, leftovers, trial
from gpu_validate.launch.container.engine import Engine
from gpu_validate.launch.container.entrypoint import Reading, read_entrypoint
from gpu_validate.launch.container.image import Image, obtain
from gpu_validate.launch.container.instance import Container
from gpu_validate.launch.conversation import converse
from gpu_validate.launch.listener import Listener
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import Obstacle, ObstacleError, Transcript
from gpu_validate.launch.waiting import in_background
from gpu_validate_suites.agent import handover, secrets

_CANNOT_EXECUTE = (126, 127)


def run(order: Order) -> list[Transcript]:
    engine = Engine(order)
    swept = in_background(leftovers.sweep, engine.api)
    image = obtain(order, engine)
    try:
        given = devices.grant(order.target, engine)
        order = replace(order, target=order.target.model_copy(update={"accelerator": given.accelerator}))
        if not (given.requests or given.paths or order.target.docker.runtime):
            order = replace(order, turn=nullcontext())
        engine.ask(swept.result)
        with order.taking_turn():
            order.stage(f"running in {image.identity.name}")
            transcript = _Starts(order, engine, image, given).transcript()
    except ObstacleError as error:
        transcript = error.transcript(order.target.name)
    transcript.image, transcript.secrets = image.identity, image.secrets
    return [transcript]


class _Starts:
    """The containers of one target. The image's entrypoint is kept if it hands over, since it often sets
    variables that the frameworks need."""

    def __init__(self, order: Order, engine: Engine, image: Image, given: devices.Grant) -> None:
        self._order, self._engine, self._image, self._given = order, engine, image, given
        self._reading: Reading | None = None  # of the image's entrypoint
        self._code: int | None = None  # with which the last container exited
        self._lends_input = False

    def transcript(self) -> Transcript:
        order, image = self._order, self._image
        chosen = order.target.docker.entrypoint
        if chosen is not None or not image.entrypoint:
            return interpreters.try_each(order, partial(self._attempt, order, chosen))
        trusted = order.target.docker.trust_entrypoint
        on_trial = None if trusted else trial.confined(order, local_engine=self._engine.is_local)
        attempt = partial(self._first_on_trial, on_trial) if on_trial else partial(self._attempt, order, None)
        kept = interpreters.try_each(order, attempt)
        lost_input = kept.obstacle and handover.NO_INPUT in kept.obstacle.output
        if lost_input and self._reading and self._reading.prepares_the_job:
            # A shell gives a background job /dev/null. The container's init still has our input.
            self._lends_input = True
            kept = interpreters.try_each(order, attempt)
        if kept.obstacle:
            kept.obstacle = kept.obstacle._replace(
                output=_without_arguments(kept.obstacle.output, image.entrypoint)
            )
        if not (kept.obstacle and kept.ended_by("never-connected", "python-missing")) or kept.out_of_memory:
            return kept
        program = posixpath.basename(image.entrypoint[0].partition(" ")[0])
        program += ", with read-only volumes and no network" if on_trial else ""
        cannot_run = self._code in _CANNOT_EXECUTE and kept.ended_by("never-connected")
        if cannot_run or (self._reading and self._reading.prepares_the_job):
            # Every job in this image passes through it, so a run without it would prove nothing.
            if kept.ended_by("never-connected"):
                message = f"the image's entrypoint did not hand over ({program}): {kept.obstacle.message}"
                kept.obstacle = Obstacle("entrypoint-failed", message, kept.obstacle.output)
            return kept
        order.stage("the image's entrypoint did not hand over; starting without it")
        bypassed = interpreters.try_each(order, partial(self._attempt, order, ""))
        # A slow entrypoint may be what puts Python on the path.
        if bypassed.python or (kept.ended_by("never-connected") and bypassed.ended_by("python-missing")):
            said = [program, kept.obstacle.message, kept.obstacle.output.rpartition("\n")[2]]
            bypassed.entrypoint_bypassed = ": ".join(filter(None, said))
        return bypassed

    def _first_on_trial(self, on_trial: Order, python: str) -> Transcript:
        try:
            shown = self._attempt(on_trial, None, python)
        except ObstacleError as refusal:
            if "read-only file system" not in refusal.obstacle.output:
                raise
            # The engine must make a mount point inside a volume. It does so for a start with no entrypoint.
            self._attempt(replace(self._order, trial=True), "", python)
            shown = self._attempt(on_trial, None, python)
        return shown if shown.obstacle else self._attempt(self._order, None, python)

    def _attempt(self, order: Order, entrypoint: str | None, python: str) -> Transcript:
        engine, image = self._engine, self._image
        given = devices.grant(order.target, engine) if order.trial else self._given
        listener = Listener(order.target.name, order.watcher)
        if entrypoint is None and self._lends_input:
            given = replace(given, env={**given.env, handover.INPUT_VARIABLE: "/proc/1/fd/0"})
        with Container(order, engine) as container:

            def read_files() -> None:
                if entrypoint is None and image.entrypoint and not self._reading:
                    self._reading = read_entrypoint(image, container.read_script)

            container.start(
                image.identity.id, entrypoint, [python, "-c", handover.program()], given, read_files
            )
            cutoff = converse(order, container, listener, self._hello_timeout(entrypoint))
        self._code = container.code
        ended = "ended" if container.code is None else f"exited with code {container.code}"
        transcript = listener.conclude(cutoff, f"the container {ended}")
        transcript.out_of_memory = container.out_of_memory
        if not cutoff and listener.lacks(python, container.code):
            transcript.obstacle = interpreters.missing(order, listener.output)
        elif not listener.has_answered and cutoff != "stopped":
            try:
                engine.confirm_alive()
            except ObstacleError as error:
                transcript.obstacle = error.obstacle
        return transcript

    def _hello_timeout(self, entrypoint: str | None) -> float:
        """How long to wait for the agent: briefly if the entrypoint seems not to run its arguments."""
        brief, timeout = self._order.target.docker.hello_timeout, self._order.silence_limit
        if entrypoint is None and self._reading and not self._reading.may_hand_over:
            return brief
        return max(brief, timeout)


def _without_arguments(output: str, entrypoint: list[str]) -> str:
    """The output without the entrypoint's arguments, which a failing program may echo with secrets."""
    words = {word.strip("'\"") for word in " ".join(entrypoint).split()[1:]}
    words |= {word.partition("=")[2] for word in words}
    for word in sorted((word for word in words if len(word) > 3), key=len, reverse=True):
        output = re.sub(rf"(?<![\w-]){re.escape(word)}(?![\w-])", "<argument>", output)
    for part in secrets.random_parts(re.sub(r"[^\w+=-]", " ", output)):  # such as a token that it has fetched
        output = output.replace(part, "<secret>")
    return output

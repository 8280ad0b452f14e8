"""Pull or build, then start containers until one has an agent in it."""

import posixpath
import re
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from gpu_validate.launch import interpreters
from gpu_validate.launch.container import devices, leftovers, trial
from gpu_validate.launch.container.engine import Engine
from gpu_validate.launch.container.image import Image, obtain
from gpu_validate.launch.container.instance import Container
from gpu_validate.launch.conversation import converse
from gpu_validate.launch.listener import Listener
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import ObstacleError, Transcript
from gpu_validate.launch.waiting import in_background
from gpu_validate_suites.agent import handover, secrets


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
            transcript = _past_entrypoint(order, engine, image, given)
    except ObstacleError as error:
        transcript = error.transcript(order.target.name)
    transcript.image, transcript.secrets = image.identity, image.secrets
    return [transcript]


def _past_entrypoint(order: Order, engine: Engine, image: Image, given: devices.Grant) -> Transcript:
    """Keep the image's entrypoint if it hands over, since it often sets variables that frameworks need."""

    def start(entrypoint: str | None) -> Transcript:
        return interpreters.try_each(order, partial(_attempt, order, engine, image, given, entrypoint))

    def first_on_trial(python: str) -> Transcript:
        assert on_trial
        attempt = partial(_attempt, on_trial, engine, image, devices.grant(on_trial.target, engine), None)
        try:
            shown = attempt(python)
        except ObstacleError as refusal:
            if "read-only file system" not in refusal.obstacle.output:
                raise
            # The engine must make a mount point inside a volume. It does so for a start with no entrypoint.
            _attempt(replace(order, trial=True), engine, image, given, "", python)
            shown = attempt(python)
        return shown if shown.obstacle else _attempt(order, engine, image, given, None, python)

    docker = order.target.docker
    chosen = docker.entrypoint
    unproven = chosen is None and image.entrypoint and not docker.trust_entrypoint
    on_trial = trial.confined(order, local_engine=engine.is_local) if unproven else None
    kept = interpreters.try_each(order, first_on_trial) if on_trial else start(chosen)
    if kept.obstacle and chosen is None:
        kept.obstacle = kept.obstacle._replace(
            output=_without_arguments(kept.obstacle.output, image.entrypoint)
        )
    in_the_way = kept.ended_by("never-connected", "python-missing") and not kept.out_of_memory
    if not (kept.obstacle and in_the_way and chosen is None and image.entrypoint):
        return kept
    order.stage("the image's entrypoint did not hand over; starting without it")
    bypassed = start("")
    # A slow entrypoint may be what puts Python on the path.
    if bypassed.python or (kept.ended_by("never-connected") and bypassed.ended_by("python-missing")):
        program = posixpath.basename(image.entrypoint[0].partition(" ")[0])
        program += ", with read-only volumes and no network" if on_trial else ""
        said = [program, kept.obstacle.message, kept.obstacle.output.rpartition("\n")[2]]
        bypassed.entrypoint_bypassed = ": ".join(filter(None, said))
    return bypassed


def _without_arguments(output: str, entrypoint: list[str]) -> str:
    """A program that fails often echoes its arguments, and any of them may be a secret."""
    words = {word.strip("'\"") for word in " ".join(entrypoint).split()[1:]}
    words |= {word.partition("=")[2] for word in words}
    for word in sorted((word for word in words if len(word) > 3), key=len, reverse=True):
        output = re.sub(rf"(?<![\w-]){re.escape(word)}(?![\w-])", "<argument>", output)
    for part in secrets.random_parts(re.sub(r"[^\w+=-]", " ", output)):  # such as a token that it has fetched
        output = output.replace(part, "<secret>")
    return output


def _attempt(
    order: Order, engine: Engine, image: Image, given: devices.Grant, entrypoint: str | None, python: str
) -> Transcript:
    target = order.target
    listener = Listener(target.name, order.watcher)
    has_entrypoint = image.entrypoint if entrypoint is None else entrypoint
    with Container(order, engine) as container:
        container.start(image.identity.id, entrypoint, [python, "-c", handover.program()], given)
        hello_timeout = target.docker.hello_timeout if has_entrypoint else order.patience
        cutoff = converse(order, container, listener, hello_timeout)
    ended = "ended" if container.code is None else f"exited with code {container.code}"
    transcript = listener.conclude(cutoff, f"the container {ended}")
    transcript.out_of_memory = container.out_of_memory
    if not cutoff and listener.lacks(python, container.code):
        transcript.obstacle = interpreters.missing(order, listener.output)
    elif not listener.finished.done() and cutoff != "stopped":
        try:
            engine.confirm_alive()
        except ObstacleError as error:
            transcript.obstacle = error.obstacle
    return transcript

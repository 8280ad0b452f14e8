"""Have the target's image on the engine, and say exactly which one it is."""

from typing import Any, NamedTuple

from docker.errors import APIError, NotFound
from docker.utils import parse_repository_tag

from gpu_validate.launch.container.build import build, tag_for
from gpu_validate.launch.container.engine import Engine, words
from gpu_validate.launch.container.pull import pull
from gpu_validate.launch.order import Order
from gpu_validate.launch.transcript import ObstacleError, TestedImage


class Image(NamedTuple):
    identity: TestedImage
    entrypoint: list[str]


def obtain(order: Order, engine: Engine) -> Image:
    target = order.target
    name = target.image or tag_for(target.name)
    if target.build:
        # With containerd's image store, some versions write an id that the engine does not know.
        found = _inspect(engine, build(order, engine, target.build)) or _inspect(engine, name)
    else:
        found = None if target.pull == "always" else _inspect(engine, name)
        if not found and target.pull != "never":
            pull(order, engine, name)
            found = _inspect(engine, name)
    if not found:
        why = ", and `pull` is never" if target.pull == "never" else ""
        raise ObstacleError("pull-failed", f"the engine has no image {name}{why}")
    identity = TestedImage(name, found["Id"], _digest(name, found.get("RepoDigests") or []))
    return Image(identity, (found.get("Config") or {}).get("Entrypoint") or [])


def _inspect(engine: Engine, name: str) -> dict[str, Any] | None:
    try:
        return dict(engine.ask(engine.api.inspect_image, name))
    except NotFound:
        return None
    except APIError as error:
        raise ObstacleError("pull-failed", f"the engine cannot look up {name}", words(error)) from None


def _digest(name: str, references: list[str]) -> str | None:
    """That of the repository which was named: one image can have another digest in each."""
    if "@" in name:
        return name.partition("@")[2]
    repository = parse_repository_tag(name)[0].removeprefix("docker.io/").removeprefix("library/")
    digests = (each.partition("@") for each in references)
    return next((digest for source, _, digest in digests if source == repository), None)

"""Tell a wrapper from the image's own application by reading it, since a slow one looks the same at first."""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from gpu_validate.launch.container.image import Image


class Reading(NamedTuple):
    may_hand_over: bool  # it runs its arguments, or passes them to a program that may
    prepares_the_job: bool  # it runs them after changing what they would see, so it cannot be left out


_ARGUMENTS = r"""["']?\$\{?[@*]\}?["']?"""
_FORWARDERS = r"(?:\S*/)?(?:exec|eval|env|nice|tini|dumb-init|(?:gosu|su-exec) \S+)|-\S+|\w+=\S*"
_ACTIVATORS = (
    r"(?:\S*/)?(?:(?:micro)?mamba|conda|pixi|poetry|uv) run(?: (?:-[np]|--name|--prefix) \S+| -\S+)*"
)
_PREFIXES = rf"(?:(?:{_FORWARDERS}|{_ACTIVATORS})[ \t]+){{0,12}}"
_RUNS_THEM = re.compile(
    rf"(?m)(?:^|[;&|{{(]|\b(?:then|else|do)\s)\s*{_PREFIXES}{_ARGUMENTS}"
    r"|\b(?:exec|spawn)[lv]p?e?\(\s*(?:sys\.)?argv\[1\]|\b(?:run|call|Popen)\(\s*sys\.argv\[1:\]"
)
_PASSES_THEM = re.compile(rf"{_ARGUMENTS}|\$\{{@:|\bos\.exec|\b(?:conda|mamba|pixi|poetry|uv) run\b")
_CHANGES_THINGS = re.compile(
    r"(?m)\b(export|unset|source|cd|chdir|env|environ|gosu|su-exec|activate|ulimit|ldconfig|pip3?"
    r"|conda|rm|mv|cp|ln)\b|(^|[;&|]|\b(then|else|do))\s*\.\s|\b[A-Z_]*(PATH|PRELOAD|DEVICES)="
)
_COMMENT = re.compile(r"(?m)^\s*#.*")
_MOST_FILES = 4


def read_entrypoint(image: Image, read: Callable[[str], str | None]) -> Reading:
    """Classify the entrypoint from its words and scripts. `read` returns a small file, or None."""
    texts = [" ".join(image.entrypoint), *image.entrypoint]
    words = [word for word in image.entrypoint if re.fullmatch(r"[\w./][\w./+-]*", word)]
    for word in words[:_MOST_FILES]:
        folders = [image.workdir] if "/" in word else [image.workdir, *image.search_path]
        texts += [next(filter(None, (read(posixpath.join(folder, word)) for folder in folders)), "")]
    code = _COMMENT.sub("", "\n".join(texts))
    is_wrapper = bool(_RUNS_THEM.search(code))
    return Reading(
        is_wrapper or bool(_PASSES_THEM.search(code)), is_wrapper and bool(_CHANGES_THINGS.search(code))
    )

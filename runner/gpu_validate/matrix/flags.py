"""The command line's options, as the keys that they stand for."""

import re

from gpu_validate.matrix.options import Options
from gpu_validate.matrix.tree import Items, Node, Table, Text

_FLAGS = {"frameworks": "framework", "suites": "suite", "expect.packages": "require"}


def flag_of(key: str) -> str:
    return "--" + _FLAGS.get(key, key.replace(".", "-"))


def as_keys(options: Options, packages: list[Node]) -> Table:
    """`packages` are the file's, which `--require` adds to. Nothing here has a line."""
    scalars = {
        "image": options.image,
        "python": options.python,
        "accelerator": options.accelerator,
        "hardware": None if options.hardware is None else str(options.hardware),
        "level": options.level,
        "duration": options.duration,
        "timeout": options.timeout,
        "check-timeout": options.check_timeout,
        "pull": options.pull,
    }
    table = Table((name, Text(str(value))) for name, value in scalars.items() if value not in (None, ""))
    if frameworks := _names(options.frameworks):
        table["frameworks"] = frameworks
    if suites := _names(options.suites):
        table["suites"] = suites
    table["expect"] = expect = Table()
    if options.expect_gpus not in (None, ""):
        expect["gpus"] = Text(str(options.expect_gpus))
    if options.require:
        expect["packages"] = Items([*packages, *map(Text, options.require)])
    return table


def _names(repeated: tuple[str, ...]) -> Items:
    return Items(map(Text, re.findall(r"[^\s,]+", ",".join(repeated))))

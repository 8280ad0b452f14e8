"""The command line's options, as the keys that they stand for."""

import re

from gpu_validate.matrix.options import Options
from gpu_validate.matrix.tree import Items, Node, Table, Text

_FLAGS = {"frameworks": "framework", "suites": "suite", "expect.packages": "require"}


def flag_of(key: str) -> str:
    return "--" + _FLAGS.get(key, key.replace(".", "-"))


def as_keys(options: Options, packages: list[Node]) -> Table:
    """`packages` are the file's, which `--require` adds to. Nothing here has a line.

    An empty value stays, to be refused: a script's unset variable must not read as an option left out.
    """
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
    table = Table((name, Text(str(value))) for name, value in scalars.items() if value is not None)
    for name, repeated in (("frameworks", options.frameworks), ("suites", options.suites)):
        if repeated:
            table[name] = _names(repeated)
    table["expect"] = expect = Table()
    if options.expect_gpus is not None:
        expect["gpus"] = Text(str(options.expect_gpus))
    if options.require:
        expect["packages"] = Items([*packages, *map(Text, options.require)])
    return table


def _names(repeated: tuple[str, ...]) -> Items:
    return Items(Text(name) for value in repeated for name in re.findall(r"[^\s,]+", value) or [""])

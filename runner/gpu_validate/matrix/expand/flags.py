"""The command line's options, as the keys that they stand for."""

import re

from gpu_validate.matrix.options import OPTIONS, Options
from gpu_validate.matrix.syntax.tree import Items, Node, Table, Text


def flag_of(key: str) -> str:
    return "--" + next((each.flag for each in OPTIONS.values() if each.key == key), key.replace(".", "-"))


def as_keys(options: Options, packages: list[Node]) -> Table:
    """`packages` are the file's, which `--require` adds to. Nothing here has a line.

    An empty value stays, to be refused: a script's unset variable must not read as an option left out.
    """
    table = Table()
    table["expect"] = expect = Table()
    for name, option in sorted(OPTIONS.items(), key=lambda item: item[1].repeats):
        if option.key and (value := getattr(options, name)) not in (None, ()):
            section, _, key = option.key.rpartition(".")
            if key == "packages":
                expect[key] = Items([*packages, *map(Text, value)])
            else:
                (expect if section else table)[key] = _names(value) if option.repeats else Text(str(value))
    return table


def _names(repeated: tuple[str, ...]) -> Items:
    return Items(Text(name) for value in repeated for name in re.findall(r"[^\s,]+", value) or [""])

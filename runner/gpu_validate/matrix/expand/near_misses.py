"""Misspelt keys in the rows of a `matrix`. A row may lack a key, so a slip would drop it without a word."""

import re
from collections.abc import Iterator

from gpu_validate.matrix.expand.rows import as_items
from gpu_validate.matrix.keys.spelling import fold
from gpu_validate.matrix.keys.values import closest
from gpu_validate.matrix.problems import Problems
from gpu_validate.matrix.syntax.tree import Node, Table


def report(matrix: Table, keys: Table, problems: Problems) -> None:
    """Name each key that no expression in `keys` reads, in an entry that lacks a similar one that is read."""
    read = {fold(name) for name in re.findall(r"(?i:matrix)\.([\w.-]+)", repr(keys))}
    axes = {fold(name) for name in matrix} - {"include", "exclude"}
    wanted = read | axes | {name.partition(".")[0] for name in read}
    entries = [
        dict(_keys(entry, "" if fold(name) == "include" else f"{fold(name)}."))
        for name, values in matrix.items()
        for entry in as_items(values)
        if fold(name) != "exclude"
    ]
    beside: dict[str, set[str]] = {}  # two keys that share an entry are no spellings of each other
    for entry in entries:
        for key in entry.keys() - wanted:
            beside.setdefault(key, set()).update(entry)
    for key, others in beside.items():
        holder, _, last = key.rpartition(".")
        if holder in read or last == "name":  # the mapping is used whole, or this names the row
            continue
        siblings = [each.rpartition(".") for each in wanted - others]
        if near := closest(last, [name for above, _, name in siblings if above == holder]):
            for spelling, line in (entry[key] for entry in entries if key in entry):
                problems.add(line, f"matrix: nothing reads {spelling!r}; did you mean {near}?")


def _keys(node: Node, prefix: str) -> Iterator[tuple[str, tuple[str, int]]]:
    """Each key of a mapping, folded and dotted, with its spelling and its line."""
    if isinstance(node, Table):
        for name, value in node.items():
            yield prefix + fold(name), (str(name), node.line_of(name))
            yield from _keys(value, f"{prefix}{fold(name)}.")

"""Give keys their one spelling and shorthands their long form, so that mappings can be merged."""

import re
from collections.abc import Collection, Iterator

from gpu_validate.matrix.keys.kinds import VARIABLES, Kind
from gpu_validate.matrix.keys.section import Section
from gpu_validate.matrix.keys.values import closest, suggest
from gpu_validate.matrix.model import Target
from gpu_validate.matrix.problems import Problems
from gpu_validate.matrix.syntax.tree import Blank, Node, Null, Table, Text


def fold(key: str) -> str:
    return re.sub(r"[-_\s]", "", key).lower()


def as_table(node: Node, where: str, problems: Problems) -> Table:
    if isinstance(node, Table):
        return node
    if not isinstance(node, Blank | Null):
        problems.add(node.line, f"{where}: takes a mapping; write each key as `key: value`, with the space")
    return Table(line=node.line)


def known_keys(
    table: Table, known: Collection[str], prefix: str, problems: Problems, required: Collection[str] = ()
) -> Table:
    """The table with its keys as `known` spells them. The others are reported, and left out."""
    spellings = {fold(name): name for name in known}
    result = Table(line=table.line)
    for key, value in table.items():
        line = key.line if isinstance(key, Text) else table.line
        name = spellings.get(fold(key))
        if name is None:
            problems.add(line, _unknown(key, value, known, prefix))
            # A misspelt key is not missing as well.
            name = closest(key, [name for name in required if name not in table])
        elif name in result:
            problems.add(line, f"{prefix}{name} is already on line {result.line_of(name)}; remove one")
        if name:
            result.setdefault(Text(name, line), value)
    return result


def shaped(table: Table, section: type[Section], prefix: str, problems: Problems, *extra: str) -> Table:
    required = [name for name, key in section.declared.items() if key.default is ...]
    result = known_keys(table, [*section.declared, *extra], prefix, problems, required)
    for name, value in result.items():
        kind = section.declared[name].kind if name in section.declared else None
        if kind is VARIABLES and isinstance(value, Blank):
            result[name] = Table(line=value.line)
        if kind is None or isinstance(kind, Kind) or isinstance(value, Null):
            continue
        if isinstance(value, Text) and re.fullmatch(r"\$\{\{\s*matrix\.[^{}]*\}\}", value):
            continue  # It may stand for a mapping: the row is shaped again.
        if kind.shorthand and not isinstance(value, Table):
            value = Table([(Text(kind.shorthand, value.line), value)], value.line)
        result[name] = shaped(as_table(value, prefix + name, problems), kind, f"{prefix}{name}.", problems)
    return result


def _unknown(key: str, value: Node, known: Collection[str], prefix: str) -> str:
    if re.search("[=:]", key) and not key.startswith(("<", ">", "!", "=")):
        # What follows may be a variable's value.
        start = re.split("[=:]", key)[0]
        return f"unknown key that starts {prefix + start!r}; write `key: value`, with a colon and a space"
    homes = [home for home, name in _all_keys(Target, "") if fold(name) == fold(key)]
    if fold(key) in ("include", "exclude"):
        homes = ["matrix"]
    if homes and not closest(key, known, cutoff=0.9):
        advice = "it belongs under " + " or ".join(home or "a target" for home in homes)
    elif isinstance(value, Blank) and not closest(key, known):
        advice = "if it is the rest of a value with a comma, quote that value"
    else:
        advice = suggest(key, known)
    return f"unknown key {prefix + key!r}; {advice}"


def _all_keys(section: type[Section], home: str) -> Iterator[tuple[str, str]]:
    for name, key in section.declared.items():
        yield home, name
        if not isinstance(key.kind, Kind):
            yield from _all_keys(key.kind, f"{home}.{name}".lstrip("."))

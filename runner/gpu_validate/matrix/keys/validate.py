"""From a shaped tree to a model, with each mistake traced back to its line or its flag."""

from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from gpu_validate.matrix.expand.flags import flag_of
from gpu_validate.matrix.keys.kinds import Kind, Mistakes
from gpu_validate.matrix.keys.section import Key, Section
from gpu_validate.matrix.problems import Problems
from gpu_validate.matrix.syntax.tree import Table

S = TypeVar("S", bound=Section)


def validated(
    section: type[S], table: Table, folder: Path, problems: Problems, owner: str | None
) -> S | None:
    """The model, or None after reporting mistakes. With no `owner` to name, no key is required."""
    try:
        return section.model_validate(table, context=folder)
    except ValidationError as failure:
        for error in failure.errors():
            key = ".".join(map(str, error["loc"]))
            cause = error.get("ctx", {}).get("error", error["msg"])
            if error["type"] != "missing":
                for line, message in cause.found if isinstance(cause, Mistakes) else [(0, str(cause))]:
                    report(table, key, message, problems, line)
            elif owner and key != "name":
                problems.add(_line_of(table, key), f"{owner} has no {key}; {_how_to_add(section, key)}")
        return None


def report(table: Table, key: str, message: str, problems: Problems, line: int = 0) -> None:
    line = line or _line_of(table, key)
    problems.add(line, f"{key if line else flag_of(key)}: {message}")


def _line_of(table: Table, key: str) -> int:
    """The line of a dotted key, or of the nearest mapping that should have it."""
    line = table.line
    for name in key.split("."):
        if name not in table:
            break
        line, value = table.line_of(name), table[name]
        if not isinstance(value, Table):
            return value.line and line
        table = value
    return line


def _how_to_add(section: type[Section], key: str) -> str:
    declared: Key = section.declared[key.split(".")[0]]
    if not isinstance(declared.kind, Kind):
        return _how_to_add(declared.kind, key.partition(".")[2])
    return f"add `{key}:` ({declared.kind.label.replace('`', '')})"

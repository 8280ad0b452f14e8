"""Read a YAML file into a tree. A value that lacks its quotes is reported, and reading goes on."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from gpu_validate.matrix.problems import Problems
from gpu_validate.matrix.syntax.compose import NotYaml, compose
from gpu_validate.matrix.syntax.encoding import read_text
from gpu_validate.matrix.syntax.tree import Items, Node, Table

_MOST_REPAIRS = 20
_LONGEST_REPAIRED = 2000
# No repair is tried for these: nobody can tell how deep a tab was meant to be.
_SLIPS = {
    r" *(- *)?\t": "has a tab where YAML needs spaces; indent with spaces",
    r"[^#]*\xa0": "has a no-break space; write a plain one",
    r"```": "has a Markdown fence; remove it",
}
_BLOCK_VALUE = r"""\s*(?:-\s+)*(?:[\w.-]+:\s+|-\s+)([^\s\[{"'&#].*?)(?:\s+#.*)?\s*"""
_FLOW_PIECE = (
    r""""(?:\\.|[^"\\])*"|'[^']*'|\s\#.*|[\w.<-]+:(?=\s)|&\S+|-\s"""
    r"""|((?=[^\s,\[\]{}])(?:\$\{\{.*?\}\}|\[[\w,-]+\]|,\s*[<>=!~]=?\s*\d|(?!\s\#)[^,\[\]{}])+)"""
)


def read(path: Path, problems: Problems) -> Node | None:
    lines = read_text(path, problems).split("\n")
    repairs: list[tuple[int, str]] = []
    while True:
        try:
            document = compose("\n".join(lines), problems)
        except NotYaml as error:
            _check_lines(lines, error, problems)
            repair = _repair(lines, error) if len(repairs) < _MOST_REPAIRS else None
            if repair is None:
                _report(repairs, set(), problems)
                problems.stop(error.lines[0], str(error))
            repairs.append(repair)
        else:
            if repairs and document is not None:
                secrets = set(_texts(document, secret=True))
                _report(repairs, set(_texts(document, secret=False)) - secrets, problems)
            return document


def _report(repairs: list[tuple[int, str]], showable: set[str], problems: Problems) -> None:
    for line, value in repairs:
        advice = f"write {json.dumps(value, ensure_ascii=False)}" if value in showable else "put it in quotes"
        problems.add(line, f"YAML cannot read this value without quotes; {advice}")


def _texts(node: Node, *, secret: bool, in_variables: bool = False) -> Iterator[str]:
    """The values that may be a variable's, however it is indented; or else the others."""
    if isinstance(node, Table):
        for key, value in node.items():
            inside = in_variables or key.isupper() or key.lower().startswith(("env", "args"))
            yield from _texts(value, secret=secret, in_variables=inside)
    elif isinstance(node, Items):
        for value in node:
            yield from _texts(value, secret=secret, in_variables=in_variables)
    elif in_variables == secret:
        yield node


def _check_lines(lines: list[str], error: NotYaml, problems: Problems) -> None:
    for pattern, message in _SLIPS.items():
        found = [number for number, line in enumerate(lines, 1) if re.match(pattern, line)]
        if found and found[0] <= max(error.lines):
            problems.stop(found[0], message + (f" (on {len(found)} lines in all)" if found[1:] else ""))


def _repair(lines: list[str], error: NotYaml) -> tuple[int, str] | None:
    """Quote the value that YAML stumbled on, in place."""
    anchors = {f"*{name}" for name in re.findall(r"&([\w-]+)", "\n".join(lines))}
    for number in error.lines:
        line = lines[number - 1]
        if len(line) > _LONGEST_REPAIRED:
            continue
        for start, value in _unquoted(line):
            if value not in anchors and not re.fullmatch(r"[>|][-+]?|!!.*", value):
                lines[number - 1] = (
                    line[:start] + json.dumps(value, ensure_ascii=False) + line[start + len(value) :]
                )
                return number, value
    return None


def _unquoted(line: str) -> Iterator[tuple[int, str]]:
    """The values of a line that YAML would not take for text, with their columns."""
    block = re.fullmatch(_BLOCK_VALUE, line)
    if block and not re.match(r"[\w.-]+:\s+[\[{]", block[1]):
        if re.search(r"^[>|*!@`%]|:\s", block[1]):
            yield block.start(1), block[1]
        if not line.rstrip().endswith((",", "}", "]")):
            return
    for piece in re.finditer(_FLOW_PIECE, line):
        if piece[1] and re.search(r"^[>|*!@`%]|\$\{\{|\[", piece[1]):
            yield piece.start(1), piece[1].rstrip()

"""`${{ matrix.X }}` and `${{ env.X }}`, with `||` for a fall-back. Nothing is evaluated."""

import re
from collections.abc import Callable, Collection, Mapping

from gpu_validate.matrix import limits
from gpu_validate.matrix.keys.spelling import fold
from gpu_validate.matrix.keys.values import suggest
from gpu_validate.matrix.problems import Problems
from gpu_validate.matrix.syntax.tree import Blank, Items, Node, Null, Table, Text, Unresolved

_TERM = r"'(?:[^']|'')*'|(?i:matrix)(?:\.[\w-]+)+|(?i:env)\.[\w-]+"
_EXPRESSION = rf"\$\{{\{{\s*((?:{_TERM})(?:\s*\|\|\s*(?:{_TERM}))*)\s*\}}\}}"

# Gives an expression's value from its terms and line: None for nothing, Unresolved to leave it as it is.
_Lookup = Callable[[list[str], int], Node | None]
_LATER = Unresolved("")


class Expressions:
    """Fills in one file's expressions: a row's first, then the environment's if the target runs."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._work = 0

    def with_row(self, table: Table, row: Mapping[str, Node], known: Collection[str]) -> Table:
        """Fill in a row's values. A key that only other rows have, in `known`, is empty, as on GitHub."""

        def look_up(terms: list[str], line: int) -> Node | None:
            for index, term in enumerate(terms):
                if term.lower().startswith("env."):
                    return self._deferred(terms[index:], line)
                value = _literal(term, line) if term[0] == "'" else self._of_row(term, row, known, line)
                if value is not None and (value != "" or index == len(terms) - 1):
                    return value
            return None

        return self._table(table, look_up)

    def with_environment(self, table: Table, environ: Mapping[str, str]) -> Table:
        def look_up(terms: list[str], line: int) -> Node | None:
            found = [_literal(term, line) if term[0] == "'" else environ.get(term[4:]) for term in terms]
            if all(value is None for value in found):
                name = terms[0].partition(".")[2]
                fallback = f"${{{{ env.{name} || 'default' }}}}"
                self._problems.add(line, f"the variable {name} is not set; set it, or write {fallback}")
                return _LATER
            return Text(next(filter(None, found), ""), line)

        return self._table(table, look_up)

    def unresolved(self, table: Table) -> Table:
        return self._table(table, lambda terms, line: _LATER)

    def _deferred(self, terms: list[str], line: int) -> Node:
        """What is left for the environment to answer."""
        if any(term.lower().startswith("matrix.") for term in terms):
            self._problems.add(
                line, "matrix.X is not known here; write it before env.X, and outside `matrix`"
            )
            return _LATER
        return Unresolved("${{ " + " || ".join(terms) + " }}", line)

    def _of_row(self, term: str, row: Mapping[str, Node], known: Collection[str], line: int) -> Node | None:
        name, *path = term.split(".")[1:]
        if fold(name) not in known:
            advice = suggest(name, known) if known else "give the target a `matrix`"
            self._problems.add(line, f"{term} is in no row of the matrix; {advice}")
            return _LATER
        value = row.get(fold(name))
        for step in path:
            fields = {fold(key): part for key, part in value.items()} if isinstance(value, Table) else {}
            value = fields.get(fold(step))
            if value is None and f"{fold(name)}.{fold(step)}" not in known and step == path[0]:
                self._problems.add(line, f"{term} is in no row of the matrix; check what follows {name}")
                return _LATER
        if value is None or isinstance(value, Null):
            return None
        return self._node(value, self._deferred)

    def _table(self, table: Table, look_up: _Lookup) -> Table:
        pairs = ((name, self._node(value, look_up)) for name, value in table.items())
        return Table(((name, value) for name, value in pairs if value is not None), table.line)

    def _node(self, node: Node, look_up: _Lookup) -> Node | None:
        self._spend(node)
        if isinstance(node, Table):
            return self._table(node, look_up)
        if isinstance(node, Items):
            # An item that a row leaves blank is left out. A key stays, to be refused: it may be an `image`.
            items = ((item, self._node(item, look_up)) for item in node)
            kept = (
                new for old, new in items if new is not None and (new is old or not isinstance(new, Blank))
            )
            return Items(kept, node.line)
        # The command line has no expressions.
        return self._text(node, look_up) if node.line and "${{" in node else node

    def _spend(self, node: Node) -> None:
        self._work += 1 + (len(node) // 64 if isinstance(node, Text) else 0)
        if self._work > limits.WORK:
            self._problems.stop(node.line or 1, "the targets are too large once expanded; split the file")

    def _text(self, text: Text, look_up: _Lookup) -> Node | None:
        pieces = re.split(_EXPRESSION, text)
        if any("${{" in piece for piece in pieces[::2]):
            forms = "${{ matrix.NAME }}, ${{ env.NAME }} or ${{ env.NAME || 'default' }}"
            self._problems.add(text.line, f"this expression is not supported; write {forms}")
            return Unresolved(text, text.line)
        whole = len(pieces) == 3 and not pieces[0] and not pieces[2]
        result, pending = pieces[0], False
        for source, after in zip(pieces[1::2], pieces[2::2], strict=True):
            value = look_up(re.findall(_TERM, source), text.line)
            if value is _LATER:
                value = Unresolved("${{ " + source + " }}", text.line)
            if whole and (isinstance(value, Blank) or not isinstance(value, Text)):
                return value
            if isinstance(value, Table | Items):
                self._problems.add(text.line, f"{source} is a list or a mapping; make it the whole value")
                return Unresolved(text, text.line)
            pending |= isinstance(value, Unresolved)
            result += (value or "") + after
            self._spend(Text(value or "", text.line))
            if len(result) > limits.TEXT_LENGTH:
                self._problems.stop(
                    text.line, f"a value grows over {limits.TEXT_LENGTH} characters; shorten it"
                )
        return (Unresolved if pending else Text)(result, text.line)


def keys_of(rows: Collection[Mapping[str, Node]]) -> list[str]:
    """The keys that any row has, and those of its mappings as `key.field`."""
    known: dict[str, None] = {}
    for row in rows:
        for name, value in row.items():
            fields = (f"{name}.{fold(key)}" for key in value) if isinstance(value, Table) else ()
            known.update(dict.fromkeys((name, *fields)))
    return list(known)


def _literal(term: str, line: int) -> Text:
    return Text(term[1:-1].replace("''", "'"), line)

"""Take secrets out of a text: whole, encoded, or as the pieces that another program's cut has left."""

from __future__ import annotations

import base64
import html
import json
import os
import re
import shlex
from typing import Callable, Iterator, Mapping, Tuple
from urllib.parse import quote, quote_plus, unquote

from gpu_validate_suites.agent import secrets
from gpu_validate_suites.backends.arrays import DTYPES
from gpu_validate_suites.contract.frameworks import FRAMEWORKS

MIN_LENGTH = 6  # replacing every "1" or "true" would leave nothing to read
UNNAMED = "secret"  # the label of one that is known by its shape alone

_END = 12  # this many characters from the start or the end of a value are masked anywhere
_STUB = 3  # and this many beside an ellipsis
_PIECE = 6  # and this many from anywhere in a random part
_REMEMBERED = 20_000
_ELLIPSIS = re.compile(r"\s?\[\.\.\.\]\s?|\.\.\.|\u2026")
_LONG_WORD = re.compile(rf"\S{{{_PIECE},}}")
_OUR_OWN_WORDS = {*FRAMEWORKS, *DTYPES, "native"}

Span = Tuple[int, int, str]  # with the name to show in its place

_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: repr(text)[1:-1],
    lambda text: repr(f'"{text}')[2:-1],  # as within a string that has both kinds of quote
    lambda text: repr(_bytes(text))[2:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", r"\/"),
    lambda text: quote(_bytes(text)),
    lambda text: quote(_bytes(text), safe=""),
    lambda text: quote_plus(_bytes(text)),
    html.escape,
    lambda text: html.escape(text, quote=False),
    lambda text: shlex.quote(f" {text}")[2:-1],
)


class Mask:
    """Writes `<NAME>` in place of each value of `names`, and `<secret>` for what has the shape of one."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._wholes: dict[str, str] = {}
        self._divisible: dict[str, str] = {}
        self._starts: dict[str, str] = {}
        self._ends: dict[str, str] = {}
        self._pieces: dict[str, str] = {}
        self._clean_words: set[str] = set()  # tracebacks repeat themselves
        for value, name in names.items():
            if len(value.strip()) >= MIN_LENGTH and value not in _OUR_OWN_WORDS:
                self._learn(value, name)

    def __call__(self, text: str) -> str:
        if not text:
            return text
        spans = [*self._whole(text), *self._cut(text), *self._stubs(text), *self._scattered(text)]
        return _replaced(text, spans, [(start, end, UNNAMED) for start, end in secrets.in_text(text)])

    def whole_values(self, text: str) -> str:
        """Mask only whole values and sure shapes, so that a text gives the same result in every run."""
        return secrets.without_shaped_credentials(_replaced(text, list(self._whole(text))), f"<{UNNAMED}>")

    def _learn(self, value: str, name: str) -> None:
        spellings = {value, unquote(value), " ".join(value.split()), *map(str.strip, value.splitlines())}
        # Twice over, as in the repr of a JSON text.
        escaped = {outer(inner(value)) for inner in _ESCAPES for outer in _ESCAPES}
        encoded = {*_base64(value), _bytes(value).hex(), _bytes(value).hex().upper()}
        for form in (form for form in spellings | escaped | encoded if len(form) >= MIN_LENGTH):
            self._wholes[form] = name
            if not secrets.is_path(value):  # a piece of one path is a piece of many
                self._divisible[form] = name
                self._starts.update((form[:size], name) for size in range(_STUB, _END))
                self._ends.update((form[-size:], name) for size in range(_STUB, _END))
        if parts := secrets.random_parts(value):
            for part in {*parts, *map(str.lower, parts), *map(str.upper, parts), *_base64(value)}:
                self._pieces.update((part[at : at + _PIECE], name) for at in range(len(part) - _PIECE + 1))

    def _whole(self, text: str) -> Iterator[Span]:
        for form, name in self._wholes.items():
            yield from ((at, at + len(form), name) for at in _places(form, text))

    def _cut(self, text: str) -> Iterator[Span]:
        for form, name in self._divisible.items():
            for at in _places(form[:_END], text):
                yield at, at + _shared_start(form, text[at : at + len(form)]), name
            for at in _places(form[-_END:], text):
                end = at + len(form[-_END:])
                yield end - _shared_start(form[::-1], text[max(0, end - len(form)) : end][::-1]), end, name

    def _stubs(self, text: str) -> Iterator[Span]:
        for start, end in (match.span() for match in _ELLIPSIS.finditer(text)):
            for size in range(_STUB, _END):
                if size <= start and (name := self._starts.get(text[start - size : start])):
                    yield start - size, start, name
                if end + size <= len(text) and (name := self._ends.get(text[end : end + size])):
                    yield end, end + size, name

    def _scattered(self, text: str) -> Iterator[Span]:
        for word in _LONG_WORD.finditer(text) if self._pieces else ():
            if word[0] in self._clean_words:
                continue
            pieces = ((at, text[at : at + _PIECE]) for at in range(word.start(), word.end() - _PIECE + 1))
            spans = [(at, at + _PIECE, self._pieces[piece]) for at, piece in pieces if piece in self._pieces]
            yield from spans
            if not spans and len(self._clean_words) < _REMEMBERED:
                self._clean_words.add(word[0])


def credentials(names: Mapping[str, str]) -> Mask:
    """A mask of only those secrets that no model, version or folder could be called."""
    return Mask({value: name for value, name in names.items() if secrets.is_credential(name, value)})


def _replaced(text: str, named: list[Span], unnamed: list[Span] | None = None) -> str:
    """Replace the spans by their names. Overlapping ones become one, named after the first."""
    kept, position = [], 0
    for start, end, name in sorted([*named, *(unnamed or ())], key=lambda span: (span[0], -span[1])):
        if start >= position:
            kept += [text[position:start], f"<{name}>"]
        position = max(position, end)
    return "".join(kept) + text[position:]


def _places(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _base64(value: str) -> Iterator[str]:
    """What the value becomes at each of three offsets, less the characters that depend on its neighbours."""
    for offset, skipped in enumerate((0, 2, 3)):
        data = bytes(offset) + _bytes(value)
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(data).decode()[skipped : len(data) * 4 // 3]

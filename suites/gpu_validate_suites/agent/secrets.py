"""Recognise secrets by their names and their shapes. `masking` takes them out of a text."""

from __future__ import annotations

import os
import re
from typing import Iterator, Mapping, Sequence

SECRET_NAME = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|AUTHORIZATION|WEBHOOK|CONNECTION.?STRING"
    r"|(API|ACCESS|PRIVATE|LICEN[CS]E).?KEY|[_.-]PWD$"
    r"|(^|[_.-])(KEYS?|PASS|PW|PAT|AUTH|CREDS?|COOKIE|DSN|JWT|BEARER|SAS|SIG|SIGNATURE)($|[_.-])",
    re.IGNORECASE,
)
# Each of these patterns has the secret as its one group.
URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+|(?!\d{1,5}/)[\w+/=.~!*%-]{6,200})@")  # but no port and path
_URL_TOKEN = re.compile(r"://([\w%.~-]{16,})(?::[^/\s@]*)?@")
AUTHORIZATION = re.compile(r"\b(?:Bearer|Basic) (?![a-z_]+=\w)(?=\S*[0-9=]|\S{20})([\w.~+/=-]{8,})")
ISSUED_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|(?:github_pat_|glpat-|nvapi-|sk-|pypi-Ag)"
    r"(?=[\w-]{0,60}[A-Z])[\w-]{20,}|xox[abprs]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{35}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]*)"
)
PRIVATE_KEY = re.compile(r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----[\w\s+/=\\:,-]*)")
_SHAPES = (URL_PASSWORD, _URL_TOKEN, AUTHORIZATION, ISSUED_TOKEN, PRIVATE_KEY)

# A name and its value: a flag, a variable, a URL's parameter, an item of a dictionary.
_VALUE = r"""([^\s'"&<,]{6,})"""
_NAMED_VALUES = (
    re.compile(rf"""(?<![\w-])--([\w-]+)(?:=['"]?|', '| (?=\S*\d)){_VALUE}"""),
    re.compile(rf"""(?<![\w-])([A-Z][A-Z0-9_]*)=['"]?{_VALUE}"""),
    re.compile(rf"[?&]([\w-]+)={_VALUE}"),
    re.compile(r"""['"](?!key['"])([\w-]+)['"]: ?['"]([^'"\n<]{6,})"""),
)
# In a header or a settings file. Source code looks the same, so only a random value counts.
_SETTING = re.compile(r"""(?<![\w-])(?!key\b)([\w-]+)(?:: | ?= ?)['"]?([\w+/=.-]{12,})""")

_PLAIN_WORD = re.compile(r"(?<![^\W_])(?:[A-Z]?[a-z]{2,13}|[A-Z]{2,13})\d{0,4}[a-z]?(?![^\W_])|[\s,;:]")
_LEAST_RANDOM = 12  # letters and digits


def random_parts(value: str) -> list[str]:
    """The stretches of a value that are no words or versions, and so would not turn up by chance."""
    parts = (part.strip("/.") for part in _PLAIN_WORD.split(value))
    return [part for part in parts if sum(map(str.isalnum, part)) >= _LEAST_RANDOM]


def is_path(value: str) -> bool:
    return value.startswith(("/", "./", "../", "~/")) and not random_parts(value)


def is_named_like_one(name: str, value: str) -> bool:
    is_a_count = value.rstrip(".;)").isdigit() and "TOKENS" in name.upper()
    return bool(SECRET_NAME.search(name)) and not is_a_count and not is_path(value)


def is_credential(name: str, value: str) -> bool:
    """Whether a secret is beyond doubt one: no model, version or folder could be called so."""
    is_password = len(value) >= _LEAST_RANDOM and re.search("(?i)passw|passphrase", name)
    return bool(is_password or random_parts(value))


def without_shaped_credentials(text: str, label: str) -> str:
    """The text without URL passwords and issued tokens. For ids and fixes, which must not vary."""
    for shape in (URL_PASSWORD, ISSUED_TOKEN):
        text = shape.sub(lambda m: m[0] if m[1].startswith("<") else m[0].replace(m[1], label), text)
    return text


def in_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """The name of each secret, by its value: a whole variable that is named like one, or a part of any."""
    found: dict[str, str] = {}
    for name, value in variables.items():
        found.update((value[start:end], name) for start, end in in_text(value))
        # GOOGLE_APPLICATION_CREDENTIALS and SSH_AUTH_SOCK only say where a secret is.
        if is_named_like_one(name, value) and not _is_a_file(value):
            found[value] = name
    return found


def in_arguments(arguments: Sequence[str]) -> dict[str, str]:
    """The name of each secret in a command line, by its value. A secret may be a word of its own."""
    words = [word.strip("'\"") for argument in arguments for word in argument.split()]
    found: dict[str, str] = {}
    for previous, word in zip(["", *words], words):
        name, equals, value = word.partition("=")
        if not equals:
            name, value = previous if previous.startswith("-") else "argument", word
        found.update(in_variables({name.lstrip("-"): value}))
        found.update(
            (word[start:end], "argument") for start, end in in_text(word) if word[start:end] not in found
        )
    return found


def in_text(text: str) -> Iterator[tuple[int, int]]:
    """Where a text has something in the shape of a secret, whether or not we know its value."""
    for shape in _SHAPES:
        yield from (match.span(1) for match in shape.finditer(text) if not match[1].startswith("<"))
    for pattern in _NAMED_VALUES:
        for match in pattern.finditer(text):
            if is_named_like_one(match[1], match[2]):
                yield match.span(2)
    for match in _SETTING.finditer(text):
        if is_named_like_one(match[1], match[2]) and random_parts(match[2]):
            yield match.span(2)


def _is_a_file(value: str) -> bool:
    return os.path.isabs(value) and os.path.exists(value)

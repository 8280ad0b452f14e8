"""Text from a target stays text: it moves no cursor, breaks no XML and commands no CI runner."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\([A-Z]")
_LINE_BREAK = re.compile(r"\r\n?|[\x85\u2028\u2029]")
_UNUSUAL = re.compile(r"[^\n -~]")
# GitHub obeys `::` after any white space and `##[` anywhere; Azure Pipelines obeys `##vso[`.
_LEADING_COLONS = re.compile(r"^([^\S\n]*:)(?=:)", re.MULTILINE)
_HASHES = re.compile(r"##(?=(?:vso)?\[)")


def _spell_out(match: re.Match[str]) -> str:
    character = match.group()
    if character.isprintable():
        return character
    return " " if character in "\t\xa0" else character.encode("unicode_escape").decode()


def printable(text: str) -> str:
    """Keep the lines, drop colour and cursor sequences, and spell out whatever else cannot be seen."""
    if text.replace("\n", "").isprintable():
        return text
    return _UNUSUAL.sub(_spell_out, _LINE_BREAK.sub("\n", _ESCAPE_SEQUENCE.sub("", text)))


def disarm(text: str) -> str:
    """Put a space into anything that a CI runner would take for a command."""
    return _HASHES.sub("## ", _LEADING_COLONS.sub(r"\1 ", text))


def sanitise(text: str) -> str:
    """Any text, made safe to print. It keeps its lines."""
    return disarm(printable(text))


def one_line(text: str, limit: int = 1000) -> str:
    """Any text as one line of at most `limit` characters, safe to print."""
    lines = (line.strip() for line in printable(text).split("\n"))
    return clip(disarm(" ".join(filter(None, lines))), limit)


def clip(text: str, limit: int) -> str:
    """Cut the middle out of a long text: an error is named at its start, and a traceback at its end."""
    if len(text) <= limit:
        return text
    gap = " [...] "
    kept = limit - len(gap)
    return text[: kept - kept // 2] + gap + text[len(text) - kept // 2 :]

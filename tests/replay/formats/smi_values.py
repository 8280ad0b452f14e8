"""The values in nvidia-smi's tree, and the NVML codes that its words for an error stand for."""

import re

from tests.replay.recording import NOT_SUPPORTED, Unreadable

UNKNOWN = 999
_CODES = {
    r"^\[?n/a|not supported|deprecated": NOT_SUPPORTED,
    "invalid argument": 2,
    "insufficient permissions?": 4,
    "insufficient external power": 8,
    "driver not loaded|couldn't communicate with the nvidia driver": 9,
    "^timeout": 10,
    "interrupt request issue": 11,
    "function not found": 13,
    "corrupted": 14,
    "gpu is lost": 15,
    "requires reset|reset required": 16,
    "blocked by the operating system": 17,
    "version mismatch": 18,
    "insufficient resources": 23,
    "not in ready state": 27,
    r"unknown error|^err!": UNKNOWN,
}


class Refused(Exception):
    def __init__(self, code):
        self.code = code


def code_of(words):
    """NVML's code for these words, or None if they are a value."""
    return next((code for pattern, code in _CODES.items() if re.search(pattern, words, re.IGNORECASE)), None)


def text(node, *paths):
    """The value at the first path that has one. Raises `Refused` for an error, or if none has."""
    for path in paths:
        value = _at(node, path)
        code = code_of(value) if value else NOT_SUPPORTED
        if code is None:
            return value
        if code != NOT_SUPPORTED:
            raise Refused(code)
    raise Refused(NOT_SUPPORTED)


def _at(node, path):
    """A section that could not be read holds the error in place of its parts."""
    for tag in path.split("/"):
        if not len(node):
            break
        if (node := node.find(tag)) is None:
            return ""
    return "" if len(node) else (node.text or "").strip()


def number(node, *paths):
    value = text(node, *paths)
    if not (found := re.match(r"-?\d+(\.\d+)?", value)):
        raise Unreadable(f"{paths[0]} is {value!r}, and no number")
    return float(found[0]) if found[1] else int(found[0])


def choice(node, table, *paths):
    """The table's entry for the value, whose case and punctuation do not count."""
    value = text(node, *paths)
    if (key := " ".join(re.findall(r"[a-z0-9]+", value.lower()))) not in table:
        raise Unreadable(f"{paths[0]} is {value!r}, which the replay does not know")
    return table[key]


def flag(node, *paths):
    table = dict.fromkeys(("yes", "enabled", "active", "true", "1"), True)
    return choice(node, table | dict.fromkeys(("no", "disabled", "not active", "false", "0"), False), *paths)


def optional(read, *arguments, default=None):
    """What `read` gives, or the default where that is not supported. Any other error is still raised."""
    try:
        return read(*arguments)
    except Refused as refused:
        if refused.code != NOT_SUPPORTED:
            raise
        return default

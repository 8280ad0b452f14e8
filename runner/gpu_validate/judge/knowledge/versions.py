"""The parts of a version that advice and tables go by."""

import re


def public(version: str) -> str:
    return version.partition("+")[0]


def release(version: str) -> tuple[int, ...]:
    match = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, match[0].split("."))) if match else ()

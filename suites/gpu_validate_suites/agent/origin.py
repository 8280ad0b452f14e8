"""The state in which the bootstrap hands over."""

from __future__ import annotations

from typing import NamedTuple


class Origin(NamedTuple):
    """What the bootstrap received, and what it found before it changed anything."""

    bundle: bytes
    location: str  # of the bundle, on sys.path
    temporary: bool
    target_path: list[str]
    target_modules: set[str]

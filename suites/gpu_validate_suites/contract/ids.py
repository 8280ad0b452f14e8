"""The id of a check: `scatter.tensor[torch,cuda:0,float16]`, or `pytest.` and a test's node id."""

from __future__ import annotations

import re
from typing import Iterable

OWN_TEST = "pytest"
_DEVICE = re.compile(r"cpu|[a-z]+:\d+")


class CheckId:
    """A name and labels. They travel beside the printed id, so that nothing needs to parse it."""

    __slots__ = ("_text", "labels", "name")

    def __init__(self, name: str, *labels: object) -> None:
        self.name = name
        self.labels = [str(label) for label in labels]
        self._text = f"{name}[{','.join(self.labels)}]" if labels else name

    def __str__(self) -> str:
        return self._text

    @classmethod
    def of_test(cls, node: str) -> CheckId:
        """The id of a user's test. It has no labels: parameters are any text, and may be secret."""
        id = cls(OWN_TEST)
        id._text = f"{OWN_TEST}.{node}"
        return id

    @classmethod
    def stored(cls, text: str) -> CheckId:
        """Read an id from a report, which keeps only its text."""
        if text.startswith(f"{OWN_TEST}."):
            return cls.of_test(node_of(text))
        name, bracket, rest = text.partition("[")
        return cls(name, *rest[:-1].split(",")) if bracket and rest.endswith("]") else cls(text)


def node_of(test: str) -> str:
    """pytest's own id for one of the user's tests."""
    return test[len(OWN_TEST) + 1 :]


def devices_among(labels: Iterable[str]) -> list[str]:
    return [label for label in labels if _DEVICE.fullmatch(label)]

"""Slurm's node lists, such as `gpu[01-03,07],login`."""

import re
from collections.abc import Iterable
from itertools import groupby, product
from math import prod

from gpu_validate.matrix import limits

_HOST = r"(?:[\w.-]|\[[0-9,-]+\])+"


def expand(text: str) -> list[str]:
    """The names, in order and each once. Raises ValueError."""
    if not re.fullmatch(rf"[\s,]*{_HOST}(?:[\s,]+{_HOST})*[\s,]*", text, re.ASCII):
        raise ValueError(f'{text!r} is not a node list; write it like "gpu[01-04,07],login"')
    names: list[str] = []
    for host in re.findall(_HOST, text):
        pieces = re.split(r"\[(.*?)\]", host)
        choices = [_numbers(piece) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        _check_length(len(names) + prod(map(len, choices)))
        names += map("".join, product(*choices))
    return list(dict.fromkeys(names))


def compress(names: Iterable[str]) -> str:
    """A sorted node list that `scontrol` takes."""
    hosts = []
    split = sorted({_split(name) for name in names}, key=lambda name: (name[0], len(name[1]), name[1]))
    for (prefix, _), group in groupby(split, key=lambda name: (name[0], bool(name[1]))):
        numbers = [number for _, number in group]
        hosts.append(f"{prefix}[{_ranges(numbers)}]" if len(numbers) > 1 else prefix + numbers[0])
    return ",".join(hosts)


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for span in ranges.split(","):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", span)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"{span!r} is not a range of nodes; write it like 01-04, the lower end first")
        values = range(int(match[1]), int(match[2] or match[1]) + 1)
        _check_length(len(numbers) + len(values))
        numbers += (str(value).zfill(len(match[1])) for value in values)
    return numbers


def _check_length(length: int) -> None:
    if length > limits.NODES:
        raise ValueError(f"the list has more than {limits.NODES} nodes; check its ranges")


def _split(name: str) -> tuple[str, str]:
    prefix = name.rstrip("0123456789")
    return prefix, name[len(prefix) :]


def _ranges(numbers: list[str]) -> str:
    spans: list[list[str]] = []
    for number in numbers:
        if spans and number == str(int(spans[-1][1]) + 1).zfill(len(spans[-1][0])):
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in spans)

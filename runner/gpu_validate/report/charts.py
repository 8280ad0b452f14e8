"""The geometry of the page's charts: bars, the peer matrix and curves. Lengths are percentages."""

import math
from dataclasses import dataclass

from gpu_validate.report import words
from gpu_validate.report.model import Check, TargetReport
from gpu_validate.report.rates import Rate, rates, split_id

CURVE_STEPS = 100
Point = tuple[float, float]


@dataclass
class Bars:
    """One measure, with a bar for each device."""

    measure: str
    readings: list[Rate]

    def length(self, value: float) -> str:
        longest = max(max(rate.value, rate.floor or 0) for rate in self.readings)
        return f"{100 * max(value, 0) / longest if longest > 0 else 0:.1f}"


@dataclass
class HeatMap:
    """One measure between pairs of devices. A pair may have a check and no reading."""

    measure: str
    readings: dict[str, Rate]
    checks: dict[tuple[str, str], Check]

    @property
    def devices(self) -> list[str]:
        return sorted({device for pair in self.checks for device in pair}, key=lambda name: (len(name), name))

    def heat(self, rate: Rate) -> str:
        fastest = max(one.value for one in self.readings.values())
        return f"{100 * max(rate.value, 0) / fastest if fastest > 0 else 0:.0f}"


@dataclass
class Curves:
    """One quantity over time, with a line for each device."""

    name: str
    lines: dict[str, list[Point]]

    def __post_init__(self) -> None:
        points = [point for line in self.lines.values() for point in line]
        self.start, self.end = min(time for time, _ in points), max(time for time, _ in points)
        low, high = min(value for _, value in points), max(value for _, value in points)
        # The axis ends on round figures, and is wide enough for a steady reading to look steady.
        spread = max(high - low, abs(high) / 10, 1e-6)
        step = 10 ** math.floor(math.log10(spread))
        middle = (low + high) / 2
        self.low = step * math.floor(min(low, middle - spread / 2) / step + 1e-9)
        self.high = step * math.ceil(max(high, middle + spread / 2) / step - 1e-9)

    def path(self, line: list[Point]) -> str:
        width, height = (self.end - self.start) or 1, self.high - self.low
        points = [
            f"{100 * (time - self.start) / width:.1f},{100 * (self.high - value) / height:.1f}"
            for time, value in _thin(line)
        ]
        return " ".join(points * 2 if len(points) == 1 else points)  # a lone point is drawn as a dot


def _thin(line: list[Point]) -> list[Point]:
    """Fewer points, with every peak and dip kept."""
    step = math.ceil(len(line) / CURVE_STEPS)
    stretches = (line[start : start + step] for start in range(0, len(line), step))
    return sorted({pick(stretch, key=lambda point: point[1]) for stretch in stretches for pick in (min, max)})


def bars(target: TargetReport) -> list[Bars]:
    return [Bars(measure, readings) for measure, readings in rates(target).items() if not readings[0].peer]


def heat_maps(target: TargetReport) -> list[HeatMap]:
    maps = {
        measure: HeatMap(measure, {rate.check.id: rate for rate in readings}, {})
        for measure, readings in rates(target).items()
        if readings[0].peer
    }
    for check in target.checks if maps else ():
        measure, devices = split_id(check.id)
        if measure in maps and len(devices) > 1:
            maps[measure].checks[devices[0], devices[-1]] = check
    return list(maps.values())


def curves(target: TargetReport) -> list[Curves]:
    found: dict[tuple[str, str], dict[str, list[Point]]] = {}
    for check in target.checks:
        for name, points in (check.series or {}).items():
            # NaN and the infinities cannot be drawn.
            if line := [point for point in points if all(abs(number) < 1e30 for number in point)]:
                found.setdefault((split_id(check.id)[0], name), {})[check.device or check.id] = line
    several = len({measure for measure, _ in found}) > 1
    return [
        Curves(f"{measure}: {name}" if several else name, lines) for (measure, name), lines in found.items()
    ]


def floor_note(rate: Rate) -> str:
    return "" if rate.floor is None else f"floor {words.figure(rate.floor)} {rate.unit}"

"""What holds a GPU's clocks down: heat, the power supply, or the board itself."""

import math
from collections.abc import Mapping
from typing import Any

from gpu_validate.judge.inspections.health.view import Checks, State, View
from gpu_validate_suites.contract.facts.monitor import slowdowns

SEVERAL_POLLS = 3
SUSTAINED_SHARE, SUSTAINED_SECONDS = 0.01, 0.5  # of a burn; any less is a blip
TOO_HOT_FOR = 0.1  # of a burn
# Of the highest clock. At its power limit, a healthy 70 W card falls to about a third.
LEAST_CLOCK, LEAST_CLOCK_BELOW_THE_LIMIT = 0.2, 0.3
HBM_LIMIT = 95  # Celsius, as on an A100; later GPUs do not give theirs


def _power_brake(view: View) -> State:
    when = _in_the_burn(view, "power_brake") or _in_the_polls(view, "power_brake")
    return State(f"the power brake (0x80) was on {when}", "power-brake") if when else State("off")


def _thermal_slowdown(view: View) -> State:
    when = _in_the_burn(view, "thermal_throttle") or _in_the_polls(view, "thermal_throttle")
    if not when:
        return State("off")
    for_long = _in_the_burn(view, "thermal_throttle", TOO_HOT_FOR)
    past_its_limit = view.now.get("temperature", 0) >= view.now.get("temperature_limit", math.inf)
    weight = view.for_a_server if for_long or past_its_limit else "warning"
    return State(f"heat held the clocks down {when}", "thermal-throttle", weight)


def _hardware_slowdown(view: View) -> State:
    said = "the hardware slowdown (0x8) was on"
    if when := _in_the_burn(view, "hardware_slowdown"):
        return State(f"{said} {when}", "clock-slowdown")
    if when := _in_the_polls(view, "hardware_slowdown"):  # it also shows while the clocks change
        throughout = all(_polls(view, "hardware_slowdown"))
        return State(f"{said} {when}", "clock-slowdown", view.for_a_server if throughout else "warning")
    return State("off")


def _clock(view: View) -> State:
    most, clocks = view.now["clock_max"], view.under_load("clock")
    if not clocks:
        return State(f"up to {most} MHz")
    # Each half of a burn-in must be slow, since tensor cores at the power limit take the clock far down.
    message = f"{max(clocks):g} of {most} MHz under load"
    never_capped = set(view.under_load("power_cap")) == {0}
    least = LEAST_CLOCK_BELOW_THE_LIMIT if never_capped else LEAST_CLOCK
    return State(message, "clock-slowdown" if max(clocks) < least * most else None, view.for_a_server)


def _temperature(view: View) -> State:
    return _heat(view, "temperature", view.earlier or view.now)


def _memory_temperature(view: View) -> State:
    if "memory_temperature_limit" in view.now:
        return _heat(view, "memory_temperature", view.now)
    return _heat(view, "memory_temperature", {"memory_temperature_limit": HBM_LIMIT})._replace(
        weight="warning"
    )


def _heat(view: View, sensor: str, limits: Mapping[str, Any]) -> State:
    now: Mapping[str, Any] = view.now
    degrees, limit = max([now[sensor], *view.under_load(f"peak_{sensor}")]), limits.get(f"{sensor}_limit")
    said = f"{degrees:g} C" + (" in its memory" if sensor.startswith("memory") else "")
    if not limit:
        return State(f"{said}; it gives no limit")
    message = f"{said}, and its limit is {limit:g} C"
    if any(usual >= limit for usual in view.under_load(sensor)):
        return State(
            f"{message}; it was past that for most of the burn", "thermal-throttle", view.for_a_server
        )
    return State(message, "thermal-throttle" if degrees >= limit else None, "warning")


def _in_the_burn(view: View, reason: str, least_share: float = SUSTAINED_SHARE) -> str | None:
    whole = view.load_seconds
    slowed = sum(
        load["metrics"][reason]["value"] / 100 * load.get("seconds", 0)
        for load in view.loads
        if reason in load.get("metrics", {})
    )
    return (
        f"for {slowed / whole:.0%} of the burn"
        if slowed >= max(least_share * whole, SUSTAINED_SECONDS)
        else None
    )


def _in_the_polls(view: View, reason: str) -> str | None:
    polls = _polls(view, reason)
    return f"in {sum(polls)} of {len(polls)} polls" if sum(polls) >= SEVERAL_POLLS else None


def _polls(view: View, reason: str) -> list[bool]:
    return [slowdowns(reasons)[reason] for reasons in view.now["clock_reasons"]]


CHECKS: Checks = {
    "power_brake": (_power_brake, "clock_reasons"),
    "thermal_slowdown": (_thermal_slowdown, "clock_reasons"),
    "hardware_slowdown": (_hardware_slowdown, "clock_reasons"),
    "clock": (_clock, "clock_max"),
    "temperature": (_temperature, "temperature"),
    "memory_temperature": (_memory_temperature, "memory_temperature"),
}

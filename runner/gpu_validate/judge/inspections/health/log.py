"""What the drivers have written to the kernel's log."""

from collections.abc import Callable

from gpu_validate.judge.inspections.health.view import State
from gpu_validate.judge.knowledge.kernel_messages import MESSAGES, meaning_of
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.facts.monitor import Event

BEFORE = "logged before the run"


def state(seen: Situation, concerns: Callable[[Event], bool], *, after: bool, server: bool) -> State | None:
    """The gravest message from before the run, or from during it. None if the log cannot be read."""
    first = seen.monitor.get("kernel_log")
    events = seen.monitor_after.get("kernel_log") if after else first
    if first is None or events is None:
        return None
    since = max((event["sequence"] for event in first if after), default=-1)
    fresh = [event["text"] for event in events if concerns(event) and event["sequence"] > since]
    known = [(message, text) for text in fresh if (message := meaning_of(text))]
    if not known:
        return State("no new hardware error" if after else "no hardware error")
    message, text = min(known, key=lambda pair: (pair[0].gravity != "lasting", MESSAGES.index(pair[0])))
    fails = message.gravity != "notice" if after else message.gravity == "lasting" and server
    said = f"{'logged during the run' if after else BEFORE}: {message.meaning}: {text}"
    return State(said, message.kind, "fault" if fails else "warning")


def is_of_a_switch(event: Event) -> bool:
    return "SXid" in event["text"]

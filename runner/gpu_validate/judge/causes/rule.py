"""What a rule is. Its docstring and its keywords are also its page in `explain` and in the docs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.model import Cause, Side


@dataclass
class Finding:
    """One fault. With failures to explain it is a cause; with none, a warning.

    The first failure stays red and the rest become `blocked`, unless each is a `separate` symptom.
    """

    summary: str
    explains: Sequence[Failure] = ()
    evidence: Sequence[str | None] = ()
    fix: str | None = None  # the rule's `remedy`, where the case adds nothing to it
    side: Side | None = None  # where it differs from the rule's
    separate: bool = False


Finder = Callable[[Situation], Iterable[Finding]]
Consequence = Literal["failed", "incomplete"]


@dataclass(frozen=True)
class Rule:
    id: str
    side: Side
    description: str
    remedy: str
    find: Finder = lambda seen: ()  # one with none is raised outside the rules, and listed for its page
    tell: str = ""  # what to check, to tell it from its look-alikes
    signs: Sequence[str] = ()  # patterns that suggest it in a pasted log
    verdict: Consequence = "failed"
    # Whether it has a fact to go by when one of the user's tests fails, whose text may quote any error.
    has_facts_on_tests: bool = False
    rare: bool = False  # a special case: where a log has only signs that it shares, the others are likelier

    def cause(self, summary: str, evidence: Sequence[str] = ()) -> Cause:
        return Cause(self.id, self.side, summary, list(evidence), self.remedy)


def cause(
    id: str,
    side: Side,
    *,
    remedy: str,
    tell: str = "",
    signs: Sequence[str] = (),
    verdict: Consequence = "failed",
    has_facts_on_tests: bool = False,
    rare: bool = False,
) -> Callable[[Finder], Rule]:
    def declare(find: Finder) -> Rule:
        return Rule(
            id,
            side,
            " ".join((find.__doc__ or "").split()),
            remedy,
            find,
            tell,
            signs,
            verdict,
            has_facts_on_tests,
            rare,
        )

    return declare


def grouped(failures: Iterable[Failure], key: Callable[[Failure], str | None]) -> dict[str, list[Failure]]:
    """Failures that share a culprit. Those for which `key` finds none are left to later rules."""
    groups: dict[str, list[Failure]] = {}
    for failure in failures:
        if culprit := key(failure):
            groups.setdefault(culprit, []).append(failure)
    return groups


def headline(failure: Failure) -> str:
    """The error in one line. It is shortened only once it has been masked."""
    return " ".join(failure.message.split())

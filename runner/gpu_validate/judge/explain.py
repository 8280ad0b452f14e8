"""A cause's page, and the causes that a pasted log suggests."""

import re
import textwrap
from collections import Counter
from typing import NamedTuple

from gpu_validate.judge.causes.catalog import RULES, SUBJECTS
from gpu_validate.judge.causes.rule import Rule


class Suggestion(NamedTuple):
    rule: Rule
    line: str


def suggest(log: str) -> list[Suggestion]:
    """The rules that a log suggests. More signs, or signs that fewer rules share, rank higher."""
    matches = {
        rule.id: list(filter(None, (re.search(sign, log, re.MULTILINE) for sign in rule.signs)))
        for rule in RULES.values()
    }
    lines = {id: [_line_of(match) for match in found] for id, found in matches.items() if found}
    sharers = Counter(line for found in lines.values() for line in set(found))
    ranked = sorted(lines, key=lambda id: (-sum(1 / sharers[line] for line in lines[id]), RULES[id].rare))
    return [Suggestion(RULES[id], lines[id][0]) for id in ranked]


def _line_of(match: re.Match[str]) -> str:
    log, end = match.string, match.end()
    return (log[log.rfind("\n", 0, end) + 1 : end] + log[end:].partition("\n")[0]).strip()


def page(rule: Rule, line: str | None = None) -> str:
    rows = {"seen": line, "check": rule.tell, "fix": rule.remedy}
    paragraphs = [textwrap.fill(rule.description, 100, initial_indent="  ", subsequent_indent="  ")]
    for label, text in rows.items():
        if text:
            paragraphs.append(
                textwrap.fill(
                    text,
                    100,
                    initial_indent=f"    {label:<7}",
                    subsequent_indent=" " * 11,
                    break_on_hyphens=False,
                    break_long_words=False,
                )
            )
    return "\n".join([f"{rule.id} ({rule.side})", *paragraphs])


def index() -> str:
    return "\n\n".join(
        f"{subject}\n"
        + textwrap.fill(
            ", ".join(rule.id for rule in rules),
            100,
            initial_indent="  ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
        for subject, rules in SUBJECTS.items()
    )


def reference() -> str:
    """The list of causes in the docs."""
    sections = []
    for subject, rules in SUBJECTS.items():
        rows = [
            [
                f"`{rule.id}`",
                rule.side + (", exit 3" if rule.verdict == "incomplete" else ""),
                f"{rule.description} {rule.tell}",
                rule.remedy,
            ]
            for rule in rules
        ]
        table = [["id", "side", "what happened, and how to tell", "fix"], ["---"] * 4, *rows]
        lines = ("| " + " | ".join(cell.strip().replace("|", r"\|") for cell in row) + " |" for row in table)
        sections.append(f"## {subject}\n\n" + "\n".join(lines))
    return "\n\n".join(sections)

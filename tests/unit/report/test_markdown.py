import re

import pytest
from markdown_it import MarkdownIt

from gpu_validate.report import markdown, text
from gpu_validate.report.model import Cause, TargetReport
from tests.unit.report import samples
from tests.unit.report.samples import run

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def structure(summary):
    """The mark-up that a reader gets, without the text."""
    return re.findall(r"</?\w+[^>]*>", PARSER.render(summary))


def test_causes_come_first():
    summary = markdown.render(run(samples.waived_target(), samples.blocked_target()))
    assert re.findall("^#{2,3} (.*)", summary, re.MULTILINE) == [
        "❌ gpu-validate: failed",
        "Causes",
        "Waivers",
        "Warnings",
        "Targets",
    ]


@pytest.mark.parametrize("said", [samples.HOSTILE, "````", "- a", "a\\", "<!--", "~~a~~ __b__", "a\n\n    b"])
def test_text_from_a_target_adds_no_mark_up(said):
    summary = markdown.render(run(samples.hostile_target(said)))
    assert structure(summary) == structure(markdown.render(run(samples.hostile_target("harmless"))))
    assert not samples.commands(summary)


def test_text_reads_as_it_was_said():
    said = "a_b _c_ *d* <e> [f](g) `h` \\ | &amp; $x$ @me #1 :smile: http://a.example www.a.example"
    summary = markdown.render(run(TargetReport("t", "failed", "cpu", causes=[Cause("c", "image", said)])))
    [found] = [token for token in PARSER.parse(summary) if token.content.startswith("**Found")]
    assert found.children[-1].content.strip() == text.one_line(said)
    assert not re.search(r"[^\\](\$|@|#1|://)|www\.", found.content)


@pytest.mark.parametrize("limit", [0, 10, 200, 900, 2500, 6000])
def test_it_is_cut_to_fit_between_blocks(limit):
    targets = [samples.cpu_target(f"größe{n}") for n in range(20)] + [samples.blocked_target()]
    summary = markdown.render(run(*targets), limit)
    assert len(summary.encode()) <= limit
    assert summary.count("```") % 2 == 0
    assert summary.count("<details") == summary.count("</details>")
    assert ("Cut to fit" in summary) == (limit >= 200)
    assert (samples.mismatch().fix in summary) == (limit >= 900)


def test_a_huge_cause_leaves_room_for_the_next():
    huge = Cause("first", "image", "x" * 2**20, ["y" * 2**20], "the fix")
    summary = markdown.render(run(TargetReport("t", "failed", "cpu", causes=[huge, samples.mismatch()])))
    assert "the fix" in summary
    assert samples.mismatch().fix in summary

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_validate.report import text
from tests.unit.report.samples import HOSTILE, commands

PIECES = [*":#[ \n\r\t\x1b\x00\x85\u200b\u2028\u3000\udc80m", "::", "##", "vso", "\x1b[31m"]


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b]0;title\x07x\x1b]8;;http://a\x1b\\y", "xy"),
        ("a\r\nb\rc", "a\nb\nc"),
        ("a\x00\x08\x9b\x1b", r"a\x00\x08\x9b\x1b"),
        ("\udc80\uffff\u202e", r"\udc80\uffff\u202e"),
        ("größe 显卡 at::Tensor\tx", "größe 显卡 at::Tensor x"),
        ("x\n  ::error::no", "x\n  : :error::no"),
        ("x ##[error]no ##vso[task]", "x ## [error]no ## vso[task]"),
        (":\x1b[0m:error::split", ": :error::split"),
    ],
)
def test_sanitise(said, shown):
    assert text.sanitise(said) == shown


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_nothing_is_left_that_a_terminal_or_a_runner_obeys(said):
    for shown in (text.sanitise(said), text.one_line(said), text.one_line(said, 10)):
        assert shown.replace("\n", "").isprintable()
        assert not commands(shown)
    assert text.sanitise(text.sanitise(said)) == text.sanitise(said)


def test_one_line_keeps_both_ends_of_a_long_text():
    line = text.one_line(f"first\n{HOSTILE * 50}\nlast", 80)
    assert (len(line), line[:6], line[-5:]) == (80, "first ", " last")
    assert "\n" not in line

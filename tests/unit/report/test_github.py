from urllib.parse import unquote

from gpu_validate.report import github
from gpu_validate.report.model import Cause, TargetReport
from tests.unit.report import samples
from tests.unit.report.samples import run


def parsed(report):
    """Kind, title and message, as the runner reads them."""
    found = []
    for line in github.annotations(report):
        assert line.isprintable()
        empty, command, message = line.split("::", 2)
        kind, title = command.split(" title=", 1)
        assert not empty
        assert not set(title) & set(":,")
        found.append((kind, unquote(title), unquote(message)))
    return found


def failed(name, *causes):
    return TargetReport(name, "failed", "cpu", causes=list(causes))


def test_a_clean_pass_has_none():
    assert parsed(run(samples.cpu_target())) == []


def test_one_for_each_cause_warning_and_waiver():
    found = parsed(run(samples.waived_target(), samples.blocked_target()))
    assert [(kind, title) for kind, title, _ in found] == [
        ("error", "cpu: companion-mismatch"),
        ("warning", "wheels: small-shm"),
        ("notice", "wheels: waiver"),
    ]
    assert samples.mismatch().fix in found[0][2]
    assert "no GPU was exercised" in found[0][2]


def test_a_fleet_has_one_for_each_cause_and_not_each_node():
    [(_, title, _)] = parsed(run(*(samples.slow_link(samples.node(n, gpus=2)) for n in range(12))))
    assert title == "cluster-gpu[0000-0011]: pcie-degraded"


def test_a_run_that_did_not_pass_always_has_an_error():
    for report in (run(failed("t")), run(), run(samples.cpu_target(), verdict="incomplete", signal=2)):
        assert [kind for kind, _, _ in parsed(report)] == ["error"]


def test_escapes_are_not_read_twice():
    [(_, title, message)] = parsed(run(failed("a,b=%0A", Cause("c", "image", "50%0A::error::x"))))
    assert title == "a,b=%0A: c"
    assert message.splitlines()[0] == "c (image): 50%0A::error::x"


def test_text_from_a_target_commands_nothing_even_when_echoed():
    found = parsed(run(samples.hostile_target()))
    assert len(found) == 3
    assert not [line for _, title, message in found for line in samples.commands(f"{title}\n{message}")]


def test_the_limits_of_github_lose_no_cause_or_fix():
    found = parsed(run(failed("t", *(Cause(f"c{n}", "image", "s", ["e" * 9000], "fix") for n in range(14)))))
    assert len(found) == 10
    assert all(len(message) <= 4096 and "fix" in message for _, _, message in found[:9])
    assert found[9][2].splitlines() == [f"t: c{n}" for n in range(9, 14)]

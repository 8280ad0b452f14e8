"""When nothing more specific explains a failure."""

import re
from collections import Counter
from collections.abc import Iterator

from gpu_validate.judge.causes.dependents import outage, takes_part
from gpu_validate.judge.causes.pip import pip
from gpu_validate.judge.causes.rule import Finding, cause, grouped, headline
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.model import Side
from gpu_validate_suites.agent.scratch import EXPECTED_FAILURE, SESSION
from gpu_validate_suites.contract.frameworks import FRAMEWORKS

TESTS_NAMED = 5
_ABOUT_A_GPU = re.compile(r"(?i)gpu|cuda|rocm|\bhip\b|nccl|nvidia|accelerator|device")
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\S*\d\S*|\bcpu\b""")  # dtypes, devices, sizes, addresses


def _side(failure: Failure) -> Side:
    """The bare driver tells a broken GPU from a broken wheel."""
    of_the_machine = failure.name in ("devices.expect", "devices.layers", "devices.monitor")
    if of_the_machine or failure.backend == "native" or failure.suite == "health":
        return "machine"
    # So does a product that was right when a burn-in began, and wrong later.
    return "machine" if "after" in failure.data else "image"


def _by_culprit(failures: list[Failure]) -> dict[str, list[Failure]]:
    """A GPU that fails on the bare driver accounts for all that fails on it. Otherwise the back end does."""
    ordered = sorted(failures, key=lambda failure: (failure.backend != "native", len(failure.gpus) > 1))
    bad_gpus: list[str] = []
    for failure in ordered:
        # A pair's failure is laid to its first GPU only if neither has failed by itself.
        if failure.backend == "native" and failure.device and not takes_part(failure, bad_gpus):
            bad_gpus.append(failure.device)

    def culprit(failure: Failure) -> str:
        return next((gpu for gpu in bad_gpus if takes_part(failure, [gpu])), failure.backend or failure.id)

    return grouped(ordered, culprit)


def _error_of(failure: Failure) -> str:
    return _PARTICULARS.sub("", failure.message.partition("\n")[0]) or failure.kind


@cause(
    "wrong-result",
    "machine",
    remedy=(
        "If the native back end is wrong too, reset the GPU and test again, then replace it. If only a "
        "framework is, reinstall it."
    ),
)
def wrong_result(seen: Situation) -> Iterator[Finding]:
    """A check got a wrong value, or a result on the wrong device, and nothing else explains it."""
    for failures in _by_culprit(seen.failures("mismatch", "misplaced")).values():
        first = failures[0]
        devices = ", ".join(
            dict.fromkeys(each.device or each.data.get("device") or "" for each in failures)
        ).strip(", ")
        side = _side(first)
        if side == "machine":
            when = "under load" if first.backend in FRAMEWORKS else "on the bare driver"
            summary = f"{devices or 'a GPU'} gives wrong results {when}"
            fix = f"Reset {devices or 'the GPUs'} (or reboot) and test again. If it recurs, replace the GPU."
        else:
            summary = f"{first.backend} gives wrong results" + (f" on {devices}" if devices else "")
            fix = (
                f"Remove whatever patches {first.backend} (sitecustomize, a .pth file, LD_PRELOAD), or "
                "reinstall it."
            )
        evidence = [f"{each.id}: {headline(each)}" for each in failures[:3]]
        yield Finding(summary, failures, evidence, fix, side, separate=True)


@cause(
    "test-failed", "image", remedy="Fix the test, or what it tests. -v shows its traceback and its output."
)
def test_failed(seen: Situation) -> Iterator[Finding]:
    """One of the target's own pytest tests failed, crashed or could not be collected, and no other cause
    explains it."""
    failures = [each for each in seen.failures() if each.is_own_test and each.kind != "nothing"]
    if tests := [each for each in failures if each.id != str(SESSION)]:
        lines = [f"{each.subject}: {headline(each)}" for each in tests[:TESTS_NAMED]]
        if len(tests) == 1:
            yield Finding(lines[0], tests, _preferred(seen, tests))
        else:
            more = [f"and {len(tests) - TESTS_NAMED:,} more"] if len(tests) > TESTS_NAMED else []
            yield Finding(
                f"{len(tests):,} of your own tests did not pass",
                tests,
                lines + more + _preferred(seen, tests),
                separate=True,
            )
    for failure in (each for each in failures if each.id == str(SESSION)):
        place = [line.strip() for line in failure.detail.splitlines() if line.startswith("  File ")]
        fix = "Fix the conftest.py, or meet what the plug-in or the option asks for. -v shows more."
        yield Finding(f"pytest failed outside any test: {headline(failure)}", [failure], place[-1:], fix)


def _preferred(seen: Situation, tests: list[Failure]) -> list[str]:
    """A helper that lost to an installed namesake fails in ways that do not say so."""
    said = " ".join(each.message for each in tests[:TESTS_NAMED])
    preferred = seen.facts.get("pytest", {}).get("preferred", {})
    return [f"{name} is {file}, not the project's" for name, file in preferred.items() if f"'{name}" in said]


@cause("checkout-tested", "launch", remedy="Install it in the target, with `pip install -e .` if you like.")
def checkout_tested(seen: Situation) -> Iterator[Finding]:
    """A warning: what the target's own tests are about is not installed, so they imported the checkout."""
    name = seen.facts.get("pytest", {}).get("uninstalled")
    if name and not seen.result(SESSION):
        yield Finding(f"{name} is not installed, so your own tests ran on the checkout")


@cause(
    "tests-skipped",
    "launch",
    remedy="Give the tests what they skip for, or leave them out on purpose with `pytest.args`.",
)
def tests_skipped(seen: Situation) -> Iterator[Finding]:
    """A warning: on a GPU target, own tests skipped and none is known to have used a GPU. Or PYTEST_ADDOPTS,
    which the target does not set, left tests out."""
    facts = seen.facts.get("pytest", {})
    results = [each for each in seen.results.values() if each["suite"] == "pytest"]
    said = (each.get("message", "") for each in results if each.get("status") == "skipped")
    reasons = Counter(" ".join(each.split()) for each in said if not each.startswith(EXPECTED_FAILURE))
    passed = sum(each.get("status") == "passed" for each in results)
    suspect = reasons.total() >= passed or any(map(_ABOUT_A_GPU.search, reasons))
    if seen.uses_hardware and reasons and passed and suspect and not facts.get("passed_on_gpu"):
        yield Finding(
            f"{reasons.total():,} of your own tests skipped, and none that passed is known to use a GPU",
            evidence=[f"{number:,} skipped: {reason}" for reason, number in reasons.most_common()],
        )
    if (options := facts.get("selected_by_environment")) and "PYTEST_ADDOPTS" not in seen.target.env:
        count = f"{facts['deselected']:,} of your own tests" if facts["deselected"] else "files of tests"
        if facts["deselected"] or "--ignore" in options:
            summary = (
                f"PYTEST_ADDOPTS has {' and '.join(dict.fromkeys(options))}, and {count} were deselected"
            )
            yield Finding(summary, fix="Unset PYTEST_ADDOPTS, or move its options to `pytest.args`.")


@cause(
    "nothing-to-check",
    "launch",
    remedy="Install a framework in the target, or name the interpreter that has one with --python.",
    verdict="incomplete",
    has_facts_on_tests=True,
)
def nothing_to_check(seen: Situation) -> Iterator[Finding]:
    """There was nothing to compute with, or no test or named suite to run, so there is no answer."""
    for failure in seen.failures("nothing"):
        if failure.data.get("fix") or failure.is_own_test:
            fix = failure.data.get("fix") or "Check the target's `pytest` paths and args, and why tests skip."
            yield Finding(failure.message, [failure], fix=fix)
        elif seen.target.frameworks == ():
            yield Finding(
                failure.message, [failure], fix="List a framework, or run on a GPU, which needs none."
            )
        else:
            fix = (
                f"{pip(seen, 'install', 'torch')}  # or tensorflow; or pass --python or --image to "
                "validate another environment"
            )
            if seen.uses_hardware:
                fix += "; or --framework none to check the GPUs alone"
            yield Finding(failure.message, [failure], [f"looked with {seen.transcript.python}"], fix)


@cause(
    "unknown",
    "image",
    remedy=(
        "No fix is known. Run again with -v for the whole error, and keep report.json for whoever "
        "maintains the target."
    ),
)
def unknown(seen: Situation) -> Iterator[Finding]:
    """A failure that no rule recognises. The evidence is the real error or signal."""
    down = outage(seen)
    behind = down.failures if down else []
    by_culprit = _by_culprit([each for each in seen.failures() if each not in behind])
    # A bad GPU accounts for all that fails on it. In a back end, only the same error is the same fault.
    others = [
        alike
        for failures in by_culprit.values()
        for alike in (
            [failures] if failures[0].backend == "native" else grouped(failures, _error_of).values()
        )
    ]
    for failures in filter(None, [behind, *others]):
        first = failures[0]
        place = [line.strip() for line in first.detail.splitlines() if first.files and first.files[0] in line]
        printed = first.output.splitlines()[-2:] if first.kind in ("crash", "hang", "unreached") else []
        said = first.detail.splitlines()[:2] if first.kind == "unreached" else []
        variants = dict.fromkeys(headline(each) for each in failures if each.message != first.message)
        evidence = [
            *(place[:1] if first.kind in ("crash", "hang") else place[-1:]),
            *said,
            *printed,
            *list(variants)[:2],
        ]
        yield Finding(
            f"{first.id}: {headline(first)}",
            failures,
            evidence,
            side=_side(first),
            separate=failures is not behind,
        )

"""When nothing more specific explains a failure."""

import re
from collections.abc import Iterator

from gpu_validate.judge.causes.dependents import burn_passed_elsewhere, outage, takes_part
from gpu_validate.judge.causes.pip import pip
from gpu_validate.judge.causes.rule import Finding, cause, grouped, headline, last_message
from gpu_validate.judge.gpus import gpu_named
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.model import Side
from gpu_validate_suites.contract.frameworks import FRAMEWORKS

_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\S*\d\S*|\bcpu\b""")  # dtypes, devices, sizes, addresses


def _side(failure: Failure) -> Side:
    """Who can fix a failure. One on the bare driver is the machine's, and a framework's the image's."""
    of_the_machine = failure.name in ("devices.expect", "devices.layers", "devices.monitor")
    if of_the_machine or failure.backend == "native" or failure.suite == "health":
        return "machine"
    # So does a product that was right when a burn-in began, and wrong later.
    return "machine" if "after" in failure.data else "image"


def _by_culprit(failures: list[Failure]) -> dict[str, list[Failure]]:
    """Group failures by the GPU, if it also fails on the bare driver, or else by the back end."""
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
        side = "machine" if burn_passed_elsewhere(seen, first) else _side(first)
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
        identity = gpu_named(seen, first.device).identity if side == "machine" else None
        evidence = [*(f"{each.id}: {headline(each)}" for each in failures[:3]), identity]
        yield Finding(summary, failures, evidence, fix, side, separate=True)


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
                f"{pip(seen, 'install', 'torch')}  # or another framework; or pass --python or --image to "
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
        said = first.detail.splitlines()[:2] if first.kind == "unreached" else []
        variants = dict.fromkeys(headline(each) for each in failures if each.message != first.message)
        evidence = [
            *said,
            *last_message(first),
            *(place[:1] if first.kind in ("crash", "hang") else place[-1:]),
            *list(variants)[:2],
        ]
        yield Finding(
            f"{first.id}: {headline(first)}",
            failures,
            evidence,
            side=_side(first),
            separate=failures is not behind,
        )

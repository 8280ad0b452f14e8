"""When nothing more specific explains a failure."""

from collections.abc import Iterator

from gpu_validate.judge.causes.dependents import gpus_of, outage, takes_part
from gpu_validate.judge.causes.pip import pip
from gpu_validate.judge.causes.rule import Finding, cause, grouped, headline
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate.report.model import Side


def _side(failure: Failure) -> Side:
    """The bare driver tells a broken GPU from a broken wheel."""
    if failure.backend == "native" or failure.id.startswith(
        ("devices.expect", "devices.layers", "devices.monitor", "health.")
    ):
        return "machine"
    return "image"


def _by_culprit(failures: list[Failure]) -> dict[str, list[Failure]]:
    """A GPU that fails on the bare driver accounts for all that fails on it. Otherwise the back end does."""
    ordered = sorted(
        failures, key=lambda failure: (failure.backend != "native", len(set(gpus_of(failure))) > 1)
    )
    bad_gpus: list[str] = []
    for failure in ordered:
        # A pair's failure is laid to its first GPU only if neither has failed by itself.
        if failure.backend == "native" and failure.device and not takes_part(failure, bad_gpus):
            bad_gpus.append(failure.device)

    def culprit(failure: Failure) -> str:
        return next((gpu for gpu in bad_gpus if takes_part(failure, [gpu])), failure.backend or failure.id)

    return grouped(ordered, culprit)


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
            summary = f"{devices or 'a GPU'} gives wrong results on the bare driver"
            fix = f"Reset {devices or 'the GPUs'} (or reboot) and test again. If it recurs, replace the GPU."
        else:
            summary = f"{first.backend} gives wrong results" + (f" on {devices}" if devices else "")
            fix = (
                f"Remove whatever patches {first.backend} (sitecustomize, a .pth file, LD_PRELOAD), or "
                "reinstall it."
            )
        evidence = [f"{each.id}: {headline(each)}" for each in failures[:3]]
        yield Finding(summary, failures, evidence, fix, side, separate=True)


@cause("test-failed", "image", remedy="See the test's own message.")
def test_failed(seen: Situation) -> Iterator[Finding]:
    """One of the target's own pytest tests failed, crashed or could not be collected, and no other cause
    explains it."""
    if failures := [
        each for each in seen.failures() if each.id.startswith("pytest.") and each.kind != "nothing"
    ]:
        evidence = [f"{each.id.removeprefix('pytest.')}: {headline(each)}" for each in failures[:5]]
        yield Finding(f"{len(failures)} of your own tests did not pass", failures, evidence, separate=True)


@cause(
    "nothing-to-check",
    "launch",
    remedy="Install torch or TensorFlow in the target, or name the interpreter that has them with --python.",
    verdict="incomplete",
)
def nothing_to_check(seen: Situation) -> Iterator[Finding]:
    """There was nothing to compute with, or no test to run, so there is no answer."""
    for failure in seen.failures("nothing"):
        if failure.id.startswith("pytest."):
            yield Finding(
                failure.message,
                [failure],
                fix="Check the target's `pytest` paths and args, and why tests skip.",
            )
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
    others_by_culprit = _by_culprit([each for each in seen.failures() if each not in behind])
    for failures in filter(None, [behind, *others_by_culprit.values()]):
        first = failures[0]
        place = [line.strip() for line in first.detail.splitlines() if first.files and first.files[0] in line]
        printed = first.output.splitlines()[-2:] if first.kind in ("crash", "hang", "unreached") else []
        said = first.detail.splitlines()[:2] if first.kind == "unreached" else []
        others = dict.fromkeys(headline(each) for each in failures if each.message != first.message)
        evidence = [
            *(place[:1] if first.kind in ("crash", "hang") else place[-1:]),
            *said,
            *printed,
            *list(others)[:2],
        ]
        yield Finding(
            f"{first.id}: {headline(first)}",
            failures,
            evidence,
            side=_side(first),
            separate=failures is not behind,
        )

"""GPUs whose memory is faulty, or that compute wrongly without a word."""

from collections.abc import Iterator

from gpu_validate.judge.causes.dependents import joined, outage
from gpu_validate.judge.causes.hardware.sick import sick
from gpu_validate.judge.causes.rule import Finding, cause, headline
from gpu_validate.judge.gpus import gpu_named
from gpu_validate.judge.knowledge.kernel_messages import signs_of
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.drivers import Code

_ECC = r"uncorrectable ECC error|ECC_UNCORRECTABLE|hipErrorECCNotCorrectable"


@cause(
    "row-remap-failed",
    "machine",
    remedy="Replace the GPU.",
    tell="`nvidia-smi -q -d ROW_REMAPPER` says `Remapping Failure Occurred: Yes`.",
    signs=[*signs_of("row-remap-failed"), r"(Remapping Failure Occurred|Unrepairable Memory)\s*: Yes"],
)
def row_remap_failed(seen: Situation) -> Iterator[Finding]:
    """The GPU could not take bad memory out of use. An earlier Xid 64 is enough for a data-centre
    GPU, and a warning for another."""
    return sick(
        seen,
        "row-remap-failed",
        "has bad memory that it cannot take out of use",
        breaks=False,
        leads_to=("ecc-uncorrectable", "row-remap-pending", "memory-worn"),
    )


@cause(
    "ecc-uncorrectable",
    "machine",
    remedy="Reset the GPU, or reboot. If it recurs, replace the GPU.",
    tell="`nvidia-smi -q -d ECC` shows a volatile uncorrectable count above 0. The aggregate one is history.",
    signs=[*signs_of("ecc-uncorrectable"), _ECC],
)
def ecc_uncorrectable(seen: Situation) -> Iterator[Finding]:
    """The GPU's memory has had an error that ECC could not correct. A warning if only an earlier Xid says
    so."""
    errors = [
        each for each in seen.errors() if each.data.get("code") == Code.ECC_UNCORRECTABLE or each.search(_ECC)
    ]
    fix = "{reset}  # or reboot; if it recurs, replace the GPU"
    yield from sick(
        seen,
        "ecc-uncorrectable",
        "has uncorrectable memory errors",
        fix,
        errors=errors,
        leads_to=["row-remap-pending"],
    )
    if unplaced := [each for each in errors if each in seen.unexplained]:
        down = outage(seen)
        failures = joined(unplaced, down.failures if down else [])
        yield Finding("a GPU has uncorrectable memory errors", failures, [headline(unplaced[0])])


@cause(
    "row-remap-pending",
    "machine",
    remedy="Reset the GPU, or reboot.",
    tell="`nvidia-smi -q -d ROW_REMAPPER,PAGE_RETIREMENT` says `Pending: Yes`.",
    signs=[*signs_of("row-remap-pending"), r"Pending( Page Blacklist)?\s*: Yes"],
)
def row_remap_pending(seen: Situation) -> Iterator[Finding]:
    """The GPU has found bad memory, and the repair takes effect at its next reset. A warning if only an
    earlier Xid 63 says so."""
    what = "has a repair of its memory that waits for a reset"
    return sick(seen, "row-remap-pending", what, "{reset}  # or reboot", breaks=False)


@cause("memory-error", "machine", remedy="Replace the GPU. If its memory is overclocked, undo that first.")
def memory_error(seen: Situation) -> Iterator[Finding]:
    """The GPU's memory read back other bits than were written to it."""
    errors = [
        each for each in seen.failures("mismatch") if each.backend == "native" and "pattern" in each.data
    ]
    return sick(seen, "memory-error", "has memory that does not keep what is written to it", errors=errors)


@cause(
    "memory-worn",
    "machine",
    remedy="Run the vendor's field diagnostic, and have the GPU replaced.",
    tell="`nvidia-smi -q -d ECC,ROW_REMAPPER,PAGE_RETIREMENT`, or `amd-smi bad-pages`.",
    signs=[*signs_of("memory-worn"), r"SRAM Threshold Exceeded\s*: Yes"],
)
def memory_worn(seen: Situation) -> Iterator[Finding]:
    """The GPU has retired as much memory, or had as many SRAM errors, as its vendor allows. A warning from
    three quarters of that, and for errors in memory that is not in use."""
    return sick(seen, "memory-worn", "has memory that is wearing out", breaks=False)


@cause("silent-corruption", "machine", remedy="Take the GPU out of service, and have it replaced.")
def silent_corruption(seen: Situation) -> Iterator[Finding]:
    """A GPU gets other bits from a product than the machine's others of its model, and reports no error."""
    yield from sick(seen, "silent-corruption", "computes other results than its siblings", breaks=False)
    if failures := seen.failures("silent-corruption"):
        gpus = [gpu_named(seen, name) for name in failures[0].gpus]
        summary = f"{' and '.join(gpu.label for gpu in gpus)} disagree, and no majority says which is wrong"
        fix = "Run the burn-in again with one more GPU of this model, or each of them beside a good one."
        yield Finding(summary, failures, [failures[0].message, *(gpu.identity for gpu in gpus)], fix)

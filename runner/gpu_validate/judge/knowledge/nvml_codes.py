"""The errors of NVML that are a fault of the GPU. Any other error only leaves its health unknown."""

from collections.abc import Mapping

from gpu_validate_suites.contract.drivers import CallError, NvmlCode
from gpu_validate_suites.contract.kinds import Kind

FAULTS: dict[int, Kind] = {  # the gravest first
    NvmlCode.GPU_IS_LOST: "gpu-lost",
    NvmlCode.INSUFFICIENT_POWER: "insufficient-power",
    NvmlCode.RESET_REQUIRED: "gpu-needs-reset",
    NvmlCode.IRQ_ISSUE: "monitor-error",
    NvmlCode.CORRUPTED_INFOROM: "inforom-corrupt",
}


def fault_among(errors: Mapping[str, CallError], *, computes: bool) -> tuple[Kind, CallError] | None:
    """The gravest fault that the errors of one GPU's readings show."""
    # A GPU that is off the bus often gives "unknown error", and not "lost".
    for key in ("handle",) if computes else ("handle", "uuid"):
        if key in errors and errors[key]["code"] == NvmlCode.UNKNOWN:
            return "gpu-lost", errors[key]
    by_code = {error["code"]: error for error in reversed(list(errors.values()))}
    return next(((kind, by_code[code]) for code, kind in FAULTS.items() if code in by_code), None)


def worded(error: CallError) -> str:
    return "{call} returned {name} ({code})".format(**error)

"""The Xids that speak of the hardware, by their cause. The others come from a program's own bugs."""

from gpu_validate_suites.contract.kinds import Kind

_BY_CAUSE: dict[Kind, tuple[int, ...]] = {
    "gpu-lost": (79,),
    "row-remap-failed": (64,),
    "ecc-uncorrectable": (48, 94, 95, 140),
    "row-remap-pending": (63,),
    "xid-logged": (74, 92, 119, 120),
}
XIDS = {number: kind for kind, numbers in _BY_CAUSE.items() for number in numbers}  # the gravest first


def xid_in_a_log(kind: Kind) -> str:
    """A pattern for the kernel's lines that have this cause."""
    return rf"NVRM: Xid \([^)]*\): ({'|'.join(map(str, _BY_CAUSE[kind]))})\b"

"""The fill and scan kernels. They take any device memory of the context: ours, or a framework's."""

from __future__ import annotations

import struct

from gpu_validate_suites.backends.arrays import DType
from gpu_validate_suites.backends.capabilities import Predicate
from gpu_validate_suites.backends.native.buffers import Buffer
from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.contract.outcomes import Mismatch

HAS_NAN, HAS_INF = 1, 2
CLASSES = {0: "finite values", HAS_NAN: "NaN", HAS_INF: "Inf", HAS_NAN | HAS_INF: "NaN and Inf"}
METHODS = ("bits", "fpu")
FINDINGS = struct.Struct("<II")  # the classes found, and the blocks that finished

# What `classify` writes when its two methods agree.
_AGREED = bytes(classes * 0x11 for classes in (0, HAS_NAN, HAS_INF))


def holds(predicate: Predicate, classes: int) -> bool:
    if predicate == "is_finite":
        return not classes
    return bool(classes & (HAS_NAN if predicate == "contains_nan" else HAS_INF))


def fill(context: Context, data: Buffer, dtype: DType, bits: int) -> None:
    count = data.size // dtype.itemsize
    context.launch(f"fill_{dtype}", count, data.address, count, bits)


def fill_finite(context: Context, data: Buffer, dtype: DType) -> None:
    count = data.size // dtype.itemsize
    context.launch(f"fill_finite_{dtype}", count, data.address, count)


def queue_scan(context: Context, method: str, data: Buffer, dtype: DType, findings: Buffer) -> int:
    """Queue a scan. Returns the number of blocks that must report to `findings`."""
    context.set_bytes(findings, 0)
    arguments = (data.address, data.size // dtype.itemsize, findings.address)
    return context.launch(f"scan_{method}_{dtype}", data.size // 16, *arguments)


class Scan:
    """A search for NaN and Inf, queued once by bit tests and once through the floating-point unit."""

    def __init__(self, context: Context, data: Buffer, dtype: DType) -> None:
        self.context = context
        self.findings = context.allocate(FINDINGS.size * len(METHODS), fill=None)
        self._what = f"{data.size // dtype.itemsize} {dtype} values on {context.name}"
        self._blocks = [
            queue_scan(context, method, data, dtype, self.findings.part(slot * FINDINGS.size, FINDINGS.size))
            for slot, method in enumerate(METHODS)
        ]

    def classes(self) -> int:
        (by_bits, by_fpu), blocks = zip(*FINDINGS.iter_unpack(self.context.read(self.findings)))
        if list(blocks) != self._blocks:
            got, wanted = sum(blocks), sum(self._blocks)
            message = f"{got} of {wanted} blocks reported from a scan of {self._what}"
            raise Mismatch(message, operation="scan", got=got, wanted=wanted)
        if by_bits != by_fpu or by_bits not in CLASSES:
            raise _disagreement(self._what, by_bits, by_fpu)
        return int(by_bits)


def mask(context: Context, predicate: Predicate, data: Buffer, dtype: DType) -> bytes:
    count = data.size // dtype.itemsize
    out = context.allocate(count)
    context.launch(f"classify_{dtype}", count, data.address, count, out.address)
    classes = context.read(out)
    if disputed := classes.translate(None, _AGREED):
        index = classes.index(disputed[0])
        what = f"{dtype} element {index} on {context.name}"
        raise _disagreement(what, disputed[0] & 0xF, disputed[0] >> 4, index=index)
    return classes.translate(bytes(holds(predicate, byte & 0xF) for byte in range(256)))


def _disagreement(what: str, by_bits: int, by_fpu: int, **data: object) -> Mismatch:
    wanted, got = (CLASSES.get(classes, "no valid answer") for classes in (by_bits, by_fpu))
    message = f"in {what}, the bit test found {wanted} and the floating-point unit found {got}"
    return Mismatch(message, operation="scan", got=got, wanted=wanted, **data)

"""The errors that a GPU's memory has had, and the repairs that it has made."""

from gpu_validate.judge.inspections.health.view import Checks, State, View, Weight
from gpu_validate.report.words import count

# Where NVIDIA takes a GPU back. AMD's limit depends on the model, and its driver logs when it is reached.
MOST_ROWS, MOST_PAGES = 512, 63
NEARLY = 0.75


def _ecc(view: View) -> State:
    now, uncorrected = view.now, view.now["ecc_uncorrected"]
    # Without persistence mode, the other counts start again whenever the last client leaves.
    ever, at_first = now.get("ecc_uncorrected_ever"), view.earlier.get("ecc_uncorrected_ever")
    if not uncorrected and ever is not None and at_first is not None and ever > at_first:
        return State(f"{count(ever - at_first, 'uncorrected ECC error')} during the run", "ecc-uncorrectable")
    message = f"{count(uncorrected, 'uncorrected ECC error')} since the driver was loaded"
    message += f", and {now.get('ecc_corrected', 0)} corrected"
    if not uncorrected and (deferred := now.get("ecc_deferred")):
        return State(f"{message}; {deferred} more lie in memory that is not in use", "memory-worn", "warning")
    return State(message, "ecc-uncorrectable" if uncorrected else None)


def _row_remapping(view: View) -> State:
    rows = view.now["remapped_rows"]
    total = rows["corrected"] + rows["uncorrected"]
    done = f"{count(total, 'row')} remapped"
    if repair := _repair(done, failed=rows["failed"], pending=rows["pending"]):
        return repair
    if total < NEARLY * MOST_ROWS:
        return State(done)
    weight: Weight = "fault" if rows["uncorrected"] >= MOST_ROWS else "warning"
    return State(f"{done}, and the limit is {MOST_ROWS}", "memory-worn", weight)


def _retired_pages(view: View) -> State:
    pages = view.now["retired_pages"]
    done = f"{count(pages['count'], 'page')} retired"
    if repair := _repair(done, failed=pages["failed"], pending=pages["pending"]):
        return repair
    if not view.gpu.name.startswith("cuda"):
        return State(done, "memory-worn" if pages["count"] >= MOST_PAGES else None, "warning")
    if pages["count"] < NEARLY * MOST_PAGES:
        return State(done)
    weight: Weight = "fault" if pages["count"] >= MOST_PAGES else "warning"
    return State(f"{done}, and the limit is {MOST_PAGES}", "memory-worn", weight)


def _repairable(view: View) -> State:
    if view.now["unrepairable"]:
        return State("the driver says that its memory cannot be repaired", "row-remap-failed")
    return State("no memory is beyond repair")


def _repairs(view: View) -> State:
    if view.now["repair_pending"]:
        return State("the repair of a memory channel or a TPC waits for a reset", "row-remap-pending")
    return State("none is needed")


def _sram(view: View) -> State:
    if view.now["sram_worn"]:
        return State("its uncorrectable SRAM errors have passed NVIDIA's threshold", "memory-worn")
    return State("within its threshold of errors")


def _repair(done: str, *, failed: bool, pending: bool) -> State | None:
    if failed:
        return State(f"{done}; a repair has failed", "row-remap-failed")
    return State(f"{done}; a repair waits for a reset", "row-remap-pending") if pending else None


CHECKS: Checks = {
    "ecc": (_ecc, "ecc_uncorrected"),
    "row_remapping": (_row_remapping, "remapped_rows"),
    "retired_pages": (_retired_pages, "retired_pages"),
    "repairs": (_repairs, "repair_pending"),
    "repairable": (_repairable, "unrepairable"),
    "sram": (_sram, "sram_worn"),
}

"""The native back end finds a device, or a framework shows that the GPUs do without it. With no hardware,
nothing in the image would keep the driver from it."""

from collections.abc import Iterator

from gpu_validate.judge.inspections.results import failed, skipped
from gpu_validate.judge.situation import Situation
from gpu_validate.report.model import BROKEN
from gpu_validate_suites.contract.drivers import NO_JIT
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Result
from gpu_validate_suites.contract.suites import FIRST_COMPUTATION, SUITES

LISTING = CheckId("devices.list", "native")
LIBCUDA = CheckId("versions.libcuda")
CAPABILITIES = CheckId("versions.capabilities")


def inspect(seen: Situation) -> Iterator[Result]:
    if not seen.target.hardware and seen.accelerator == "cuda":
        yield from _in_the_drivers_way(seen)
    results = {id: result for id, result in seen.results.items() if result["backend"] == "native"}
    if seen.native.get("devices") == []:
        none = failed(LISTING, "no-device", "the driver started, and lists no device", backend="native")
        results[none["id"]] = none
        yield none
    failures = [result for result in results.values() if result.get("status") in BROKEN]
    if not failures or not all(map(_cannot_start, failures)) or not _a_framework_computes(seen):
        return
    reason = f"the native back end cannot run here: {failures[0]['message'].partition(chr(10))[0]}"
    for id, check in {**seen.transcript.planned, **results}.items():
        if check["backend"] == "native" and seen.result(id).get("status") != "passed":
            same = CheckId(check["name"], *check["labels"])
            yield {
                **skipped(same, reason, backend="native", device=check["device"]),
                "kind": "native-unavailable",
            }
    for suite in seen.target.selected_suites:
        if SUITES[suite].needs == "kernels":
            yield failed(CheckId(f"{suite}.all"), "native-unavailable", reason, backend="native")


def _in_the_drivers_way(seen: Situation) -> Iterator[Result]:
    machine = seen.machine
    # A stub that the target itself puts on the path is there to let packages import without a driver.
    if (found := machine.get("impostor")) and found["way"] not in seen.target.env:
        what = "an empty file" if found["kind"] == "empty" else "a stub"
        message = f"{found['path']} is {what}, and {found['way']} puts it ahead of the driver"
        yield failed(LIBCUDA, "library", message)
    # The container toolkit goes by the container's own variable, whatever an entrypoint exports later.
    inherited = seen.env.get("NVIDIA_DRIVER_CAPABILITIES") if machine.get("container") else None
    value = machine.get("driver_capabilities") if seen.target.has_image else inherited
    if value and not {"compute", "all"} & {each.strip() for each in value.split(",")}:
        yield failed(CAPABILITIES, "library", f"NVIDIA_DRIVER_CAPABILITIES={value} leaves out compute")


def _cannot_start(failure: Result) -> bool:
    kind = failure.get("kind")
    if failure["name"] == LISTING.name:
        return kind in ("library", "driver", "no-device")
    in_the_compiler = kind == "crash" and "native/hiprtc.py" in failure.get("detail", "")
    return kind == "compiler" or in_the_compiler or failure.get("data", {}).get("code") in NO_JIT


def _a_framework_computes(seen: Situation) -> bool:
    def computes(name: str, device: str) -> bool:
        return seen.result(CheckId(FIRST_COMPUTATION, name, device)).get("status") == "passed"

    return bool(seen.gpus) and all(
        any(computes(name, gpu["name"]) for name in seen.frameworks) for gpu in seen.gpus
    )

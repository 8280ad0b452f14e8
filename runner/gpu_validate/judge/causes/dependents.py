"""Which failures follow from a fault of the machine, and so are its to explain."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from gpu_validate.judge.inspections.native import LISTING
from gpu_validate.judge.situation import Failure, Situation
from gpu_validate_suites.contract.drivers import NO_DEVICE, Code
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.kinds import Kind

_NEEDS_A_GPU = (
    r"(CUDA|HIP|NCCL) (driver )?error|CUDA_ERROR_|cudaGetDeviceCount|CUDA unknown error",
    r"No (CUDA|HIP) GPUs|no NVIDIA driver|NVIDIA driver on your system",
    r"lib(cuda|nvidia-ml)\.so",
)
_ABSENT = (
    r"^(libcuda|libamdhip64)\.so[.\d]*: cannot open|Could not find module|no such file|Error loading shared"
)
_ABOUT_GPUS = r"(?i)gpu|nvidia|/dev/kfd|/dev/dri|device driver"


class Outage(NamedTuple):
    """The compute driver gave no device, or the engine refused to hand one in."""

    vendor: str  # cuda or rocm
    failures: list[Failure]  # that one first, then all that could not pass without a device
    code: int | None  # of the driver's error
    library: str | None  # the driver that was loaded

    @property
    def message(self) -> str:
        return " ".join(self.failures[0].message.split())

    @property
    def refused(self) -> bool:
        return self.failures[0].kind == "device-refused"

    @property
    def lacks_library(self) -> bool:
        return self.failures[0].kind == "library" and bool(self.failures[0].search(_ABSENT))

    @property
    def finds_nothing(self) -> bool:
        return self.code in NO_DEVICE or self.failures[0].kind == "no-device"

    @property
    def is_vague(self) -> bool:
        """Whether the error is one that an absent GPU, kernel module or device node gives."""
        return (
            self.refused
            or self.lacks_library
            or self.finds_nothing
            or self.code in (Code.OPERATING_SYSTEM, Code.UNKNOWN)
        )


def outage(seen: Situation, vendor: str | None = None) -> Outage | None:
    """The outage that no rule has explained yet, if it is this vendor's."""
    for root in seen.unexplained:
        if root.id == str(LISTING):
            found = seen.driver_vendor or "cuda"
        elif root.kind == "device-refused" and root.search(_ABOUT_GPUS):
            found = (
                "rocm"
                if seen.accelerator == "rocm" or root.search("/dev/kfd|/dev/dri|AMD|amd.com")
                else "cuda"
            )
        else:
            continue
        if vendor in (None, found):
            failures = joined([root], behind_the_driver(seen))
            return Outage(found, failures, root.data.get("code"), seen.native.get("library"))
    return None


def behind_the_driver(seen: Situation) -> list[Failure]:
    """The failures that follow from having no GPU."""
    kinds = ["unreached", "gpu-count", "gpu-model", "unmeasured"]
    if not seen.driver_version:
        kinds.append("driver-version")
    return [
        each
        for each in seen.unexplained
        if each.kind in kinds or each.gpus or (each.kind != "library" and each.search(*_NEEDS_A_GPU))
    ]


def unmet(seen: Situation, kind: Kind) -> list[Failure]:
    """Failed expectations of this kind; none during an outage, which explains them all."""
    return [] if outage(seen) else seen.failures(kind)


def behind(seen: Situation, devices: Collection[str], backend: str | None = None) -> list[Failure]:
    """The failed computations that these GPUs took part in. Health readings are not included."""
    return [
        each
        for each in seen.unexplained
        if (each.backend == backend if backend else each.suite != "health" and each.name != "devices.expect")
        and takes_part(each, devices)
    ]


def takes_part(failure: Failure, devices: Collection[str]) -> bool:
    if named := failure.gpus:
        return not set(named).isdisjoint(devices)
    on_all = failure.device is None and failure.suite in ("scatter", "collectives", "memory", "stress")
    return on_all or bool(failure.search(_NEEDS_A_GPU[0]))


def joined(*groups: Iterable[Failure]) -> list[Failure]:
    return list(dict.fromkeys(failure for group in groups for failure in group))


def burn_passed_elsewhere(seen: Situation, failure: Failure) -> bool:
    """Whether the same burn-in passed on a GPU of the same architecture, which clears the framework."""
    archs = {gpu["name"]: gpu.get("arch") for gpu in seen.gpus}
    alike = [name for name in archs if not failure.device or archs[name] == archs.get(failure.device)]
    results = (seen.result(CheckId(failure.name, failure.backend, name)) for name in alike)
    return failure.suite == "stress" and any(each.get("status") == "passed" for each in results)

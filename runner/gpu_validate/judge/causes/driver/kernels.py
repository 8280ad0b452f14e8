"""What the built-in kernels need, and do not find."""

from collections.abc import Iterator

from gpu_validate.judge.causes.dependents import behind, joined, outage
from gpu_validate.judge.causes.driver.presence import signs_of_a_gpu
from gpu_validate.judge.causes.rule import Finding, cause, headline
from gpu_validate.judge.situation import Situation

_ROCM_IMAGE = "Use the rocm image of gpu-validate (FLAVOR=rocm), or install ROCm's HIP runtime and hiprtc."


@cause("hip-runtime-missing", "image", remedy=_ROCM_IMAGE, verdict="incomplete")
def hip_runtime_missing(seen: Situation) -> Iterator[Finding]:
    """There is an AMD GPU, and no HIP runtime to drive it with. Unlike NVIDIA's driver library, that is not
    handed in from the host."""
    down = outage(seen, "rocm")
    if down and down.lacks_library:
        evidence = [*signs_of_a_gpu(seen, "rocm")[:1], down.message]
        yield Finding("there is an AMD GPU, and no HIP runtime to check it with", down.failures, evidence)


@cause(
    "native-unavailable",
    "image",
    remedy="Install hiprtc of the HIP runtime's release, or NVIDIA's whole driver, with its PTX compiler.",
    verdict="incomplete",
)
def native_unavailable(seen: Situation) -> Iterator[Finding]:
    """The built-in kernels cannot be loaded or compiled here, and `memory`, `bandwidth` and `stress` need
    them. A warning if none of those was asked for and a framework computes on every GPU."""
    fix = _ROCM_IMAGE if seen.accelerator == "rocm" else None
    if failures := seen.failures("native-unavailable", "compiler"):
        devices = [each.device for each in failures if each.device]
        failures = joined(failures, behind(seen, devices, "native"), seen.failures("unmeasured"))
        suites = ", ".join(dict.fromkeys(each.suite for each in failures))
        yield Finding(
            f"{suites} did not run: the built-in kernels could not be loaded",
            failures,
            [headline(failures[0])],
            fix,
        )
    elif excused := seen.notes("native-unavailable"):
        yield Finding(
            "only the framework's kernels ran on the GPUs, and not the built-in ones",
            evidence=[excused[0].message],
            fix=fix,
        )

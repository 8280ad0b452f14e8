"""The NVIDIA driver."""

from collections.abc import Iterator

from gpu_validate.judge.causes.rule import Finding, cause
from gpu_validate.judge.situation import Situation


@cause(
    "no-gpu", "machine", remedy="Use a runner with a GPU, or judge the image alone with `hardware: false`."
)
def no_gpu(seen: Situation) -> Iterator[Finding]:
    """A GPU is expected, and there is no sign of one."""
    if seen.uses_hardware and "load_error" in seen.native:
        failures = [each for each in seen.failures() if each.id.startswith("devices.")]
        yield Finding("there is no GPU here", failures, [seen.native["load_error"]])

"""What the monitor reports. A key is absent when reading did not get that far."""

from __future__ import annotations

from gpu_validate_suites.probes.kernel_log import Event
from gpu_validate_suites.probes.nvml import NvmlFacts


class MonitorFacts(NvmlFacts, total=False):
    source: str  # NVML or amdgpu
    kernel_log: list[Event] | None
    exclusive: bool  # some GPU admits one process at a time

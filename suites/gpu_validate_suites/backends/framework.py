"""What a framework says of itself."""

from __future__ import annotations

from typing import TypedDict

from gpu_validate_suites.contract.outcomes import Skip


class GpuFacts(TypedDict, total=False):
    name: str  # cuda:0
    model: str
    arch: str | None  # sm_90, gfx942
    memory: int | None


class FrameworkFacts(TypedDict, total=False):
    version: str
    path: str
    vendor: str | None  # of the build: cuda or rocm, or None for a CPU build
    cuda: str | None
    cudnn: str | None
    nccl: str | None
    rocm: str | None
    archs: list[str]  # sm_90, compute_120, gfx942
    ptx: str | None  # the version of the PTX language, where it is known and may be older than `cuda`'s
    # The code of what is built apart from the framework, where it could be read.
    torchvision_archs: list[str]
    torchaudio_archs: list[str]
    rocblas_archs: list[str]
    build: dict[str, object]  # the rest of what it was built with; no rule reads it
    devices: list[GpuFacts]  # of the target's accelerator; absent until they have been listed
    why_no_devices: str  # the framework's own words
    other_accelerators: dict[str, int]


def require_bfloat16_units(arch: str | None) -> None:
    if arch and arch.startswith("sm_") and int(arch[3:]) < 80:
        raise Skip(f"{arch} has no bfloat16 arithmetic")

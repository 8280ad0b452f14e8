"""A matrix.yaml that holds a target to what a passing run found in it."""

import glob
import os
from pathlib import Path

import yaml

from gpu_validate.matrix.options import Options
from gpu_validate.report.model import TargetReport
from gpu_validate_suites.contract.frameworks import FRAMEWORKS


def pinned(found: TargetReport, asked: Options, folder: Path) -> str:
    target: dict[str, object] = {}
    if asked.image:
        target |= {"image": asked.image, "pull": asked.pull, "python": asked.python}
    elif found.python:
        inside = Path(found.python).is_relative_to(folder)
        target["python"] = (
            os.path.join(".", os.path.relpath(found.python, folder)) if inside else found.python
        )
    target |= {"accelerator": found.accelerator, "hardware": None if found.hardware else False}
    target |= {"frameworks": _frameworks(found), "supports": _supports(found), "expect": _expect(found)}
    document = {"version": 1, "targets": {"image" if asked.image else "local": _without_gaps(target)}}
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=110)


def _frameworks(found: TargetReport) -> list[str]:
    """The frameworks that reach the accelerator. Listing a CPU build too would fail the target."""
    computed = {
        check.backend
        for check in found.checks
        if check.status == "passed" and check.device != "cpu" and check.device
    }
    return [
        name
        for name in FRAMEWORKS
        if name in found.facts
        and (found.accelerator in ("cpu", found.facts[name]["vendor"]) or name in computed)
    ]


def _supports(found: TargetReport) -> dict[str, object] | None:
    """The architectures that every listed framework has code for."""
    lists = [found.facts[name]["archs"] for name in _frameworks(found)]
    shared = [arch for arch in lists[0] if all(arch in archs for archs in lists)] if lists else []
    archs = [arch for arch in shared if not arch.startswith("compute_")]
    return {"archs": archs} if archs and not found.hardware and found.accelerator != "cpu" else None


def _expect(found: TargetReport) -> dict[str, object]:
    versions = found.versions
    names = _frameworks(found)
    worked = {check.parts.name for check in found.checks if check.status == "passed"}
    names += [
        name for name in ("torchvision", "torchaudio") if f"compute.{name}" in worked and name in versions
    ]
    expect: dict[str, object] = {
        "python": _leading(versions["python"], 2),
        "packages": [f"{name}=={versions[name].partition('+')[0]}" for name in names] or None,
    }
    for key in ("cuda", "rocm"):
        each = {_leading(found.facts[name].get(key) or "", 2) for name in _frameworks(found)}
        expect[key] = each.pop() or None if len(each) == 1 and found.accelerator == key else None
    if found.gpus:
        models, memories = {gpu.model for gpu in found.gpus}, [gpu.memory or 0 for gpu in found.gpus]
        expect["gpus"] = len(found.gpus)
        expect["gpu-name"] = glob.escape(models.pop()) if len(models) == 1 else None
        expect["gpu-memory"] = f">={min(memories) >> 30}GiB" if min(memories) >> 30 else None
        expect["driver"] = f">={_leading(versions['driver'], 1)}" if "driver" in versions else None
    return _without_gaps(expect)


def _leading(version: str, components: int) -> str:
    return ".".join(version.split(".")[:components])


def _without_gaps(keys: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value not in (None, "")}

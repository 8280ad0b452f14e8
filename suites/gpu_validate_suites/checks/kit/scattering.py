"""Send tensors, alone or in nested lists, to devices."""

from __future__ import annotations

from typing import Any, Sequence

from gpu_validate_suites.backends.capabilities import Copies


def scatter(value: Any, device: Copies) -> Any:
    """Copy a tensor to `device`. Lists and tuples of them, nested to any depth, keep their structure."""
    if device.backend.is_tensor(value):
        return device.receive(value)
    if isinstance(value, (list, tuple)):
        return type(value)(scatter(item, device) for item in value)
    raise TypeError(
        f"only tensors, and lists or tuples of them, can be scattered; got {type(value).__name__}"
    )


def scatter_to_each(value: Any, devices: Sequence[Copies]) -> tuple[Any, ...]:
    """One copy of `value` for each device: always a tuple, for a single device too."""
    return tuple(scatter(value, device) for device in devices)

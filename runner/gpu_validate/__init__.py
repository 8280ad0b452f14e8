"""Can this image, on this machine, really compute on its GPUs?"""

from typing import TYPE_CHECKING

from gpu_validate.errors import Unwritable, UsageError
from gpu_validate.version import __version__

if TYPE_CHECKING:
    from gpu_validate.api.validate import validate
    from gpu_validate.report.model import Report

__all__ = ["Report", "Unwritable", "UsageError", "__version__", "validate"]

_HOMES = {"validate": "api.validate", "Report": "report.model"}


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that `--help` does not pay for it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

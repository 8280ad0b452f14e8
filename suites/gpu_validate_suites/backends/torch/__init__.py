"""The torch back end. Importing it imports torch."""

from gpu_validate_suites.backends.torch.backend import load
from gpu_validate_suites.backends.torch.build import describe

__all__ = ["describe", "load"]

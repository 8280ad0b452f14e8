"""The TensorFlow back end. Importing it imports TensorFlow."""

from gpu_validate_suites.backends.tensorflow.backend import load
from gpu_validate_suites.backends.tensorflow.build import describe

__all__ = ["describe", "load"]

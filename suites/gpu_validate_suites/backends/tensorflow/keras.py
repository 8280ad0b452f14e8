"""A step of training through `tf.keras`, which is whichever Keras the user's settings select."""

from __future__ import annotations

import os
import sys
from typing import Sequence

import tensorflow as tf

from gpu_validate_suites.backends.arrays import DTYPES, FLOAT32, DType
from gpu_validate_suites.backends.base import Tensor
from gpu_validate_suites.contract.outcomes import Skip
from gpu_validate_suites.probes.python import packages
from gpu_validate_suites.probes.python.importing import has_code


def precision(*, has_gpus: bool) -> DType:
    """The type of Keras's losses. Raises Skip where a job would not train with Keras."""
    if not (has_code("keras") or os.environ.get("TF_USE_LEGACY_KERAS") or _is_required()):
        raise Skip("Keras is not installed, and this TensorFlow does not require it")
    backend = tf.keras.backend.backend()
    # Another back end would take a GPU of its own choice, and `numpy` and `openvino` only do inference.
    if backend != "tensorflow" and (has_gpus or backend not in ("jax", "torch")):
        raise Skip(f"Keras is set to compute with {backend}")
    dtype = DTYPES[tf.keras.backend.floatx()]
    return dtype if dtype.itemsize < FLOAT32.itemsize else FLOAT32


def fit(
    inputs: Tensor, targets: Tensor, weights: Sequence[Tensor], rate: float, *, allow_xla: bool
) -> Sequence[Tensor]:
    """The weights after one batch, from the device on which Keras has kept them."""
    keras = tf.keras
    # As in any job: Keras's input pipeline has no GPU kernels.
    tf.config.set_soft_device_placement(True)
    try:
        layers = [
            keras.layers.Dense(weight.shape[1], activation, use_bias=False, dtype="float32")
            for weight, activation in zip(weights, ("tanh", None))
        ]
        model = keras.Sequential([keras.Input(inputs.shape[1:], dtype="float32"), *layers])
        model.set_weights([weight.numpy() for weight in weights])
        model.compile(keras.optimizers.SGD(rate), "mse", **({} if allow_xla else {"jit_compile": False}))
        model.train_on_batch(inputs.numpy(), targets.numpy())
        on_tensorflow = keras.backend.backend() == "tensorflow"
        return [
            tf.convert_to_tensor(each) for each in (model.weights if on_tensorflow else model.get_weights())
        ]
    finally:
        tf.config.set_soft_device_placement(False)


def _is_required() -> bool:
    installed = packages.installed(sys.path)
    name = packages.provider("tensorflow", installed)
    lines = packages.requirements_of(installed[name]) if name else []
    return any(packages.required_name(line).startswith("keras") and "extra" not in line for line in lines)

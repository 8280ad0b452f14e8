"""One device under TensorFlow. Soft placement is off, so an operation runs where it is told to or raises."""

from __future__ import annotations

import functools
import math
import re
from typing import Any, Sequence

import numpy
import tensorflow as tf
from tensorflow.python.framework import kernels

from gpu_validate_suites.backends.arrays import BFLOAT16, DTYPES, FLOAT16, FLOAT32, FLOAT64, Array, DType
from gpu_validate_suites.backends.base import Tensor
from gpu_validate_suites.backends.capabilities import (
    Arrays,
    Compiler,
    Models,
    Operators,
    Predicate,
    Scans,
    Scatters,
    Training,
    require_bfloat16_units,
)
from gpu_validate_suites.backends.tensorflow import keras
from gpu_validate_suites.contract.outcomes import Skip

_ELEMENT_TESTS = {"contains_nan": "is_nan", "contains_inf": "is_inf", "is_finite": "is_finite"}
_NO_XLA = "Could not find compiler for platform|could not find registered platform|No JIT device registered"


class TensorFlowDevice(Arrays, Compiler, Models, Operators, Scans, Training):
    def __init__(self, backend: Scatters, name: str, place: str, arch: str | None) -> None:
        self.backend = backend
        self.name = name
        self.place = place
        self.mixed_precision = FLOAT32 if name == "cpu" else FLOAT16
        self._arch = arch
        self._is_plugin = not name.startswith(("cpu", "cuda", "rocm"))
        # Tensors never change, so these are made once: each eager operation costs more than a scan does.
        self._noise: dict[int, Tensor] = {}
        self._elements: dict[Array, Tensor] = {}

    def require(self, dtype: DType) -> None:
        if dtype == FLOAT64 and self.name.startswith(("mps", "mlu")):
            raise Skip(f"{self} has no float64")
        if dtype == BFLOAT16:
            self._require_bfloat16_kernels("IsNan", "IsInf", "IsFinite", "DeepCopy", "SplitV", "ConcatV2")

    def require_arithmetic(self, dtype: DType) -> None:
        self.require(dtype)
        if dtype == BFLOAT16:
            require_bfloat16_units(self._arch)
            self._require_bfloat16_kernels("MatMul", "BatchMatMulV2", "Conv2D", "Softmax", "Mul")

    def _require_bfloat16_kernels(self, *operations: str) -> None:
        """Raise Skip unless these operations have bfloat16 kernels, which came over many releases."""
        for operation in operations:
            if not _has_bfloat16_kernel(operation, self.place.partition(":")[0]):
                raise Skip(f"TensorFlow {tf.__version__} has no bfloat16 {operation} on {self}")

    def upload(self, array: Array) -> Tensor:
        dtype = tf.as_dtype(array.dtype.name)
        return self.from_numpy(numpy.frombuffer(array.data, dtype.as_numpy_dtype).reshape(array.shape).copy())

    def receive(self, tensor: Tensor) -> Tensor:
        with tf.device(self.place):
            # Within one device, `identity` returns the same memory.
            same = self.backend.place_of(tensor) == self.name
            return tf.raw_ops.DeepCopy(x=tensor) if same else tf.identity(tensor)

    def overwrite(self, destination: Tensor, source: Tensor) -> Tensor:
        with tf.device(self.place):
            variable = tf.Variable(destination)
            variable.assign(source)
            return variable.read_value()

    def wait(self) -> None:
        if self.name != "cpu":
            # A device has one compute stream, so reading its newest result waits for all before it.
            with tf.device(self.place):
                tf.fill([1], 1.0).numpy()

    def add(self, left: Tensor, right: Tensor) -> Tensor:
        with tf.device(self.place):
            return tf.add(left, right)

    def finite_values(self, size: int, dtype: DType) -> Tensor:
        with tf.device(self.place):
            if size not in self._noise:
                self._noise[size] = tf.random.stateless_uniform([size], [size, 1], -1000.0, 1000.0)
            return tf.cast(self._noise[size], dtype.name)

    def with_bits(self, tensor: Tensor, index: int, bits: int) -> Tensor:
        element = Array.of_bits(DTYPES[tensor.dtype.name], [bits])
        if element not in self._elements:
            self._elements[element] = self.upload(element)
        with tf.device(self.place):
            before, _, after = tf.split(tensor, [index, 1, tensor.shape[0] - index - 1])
            return tf.concat([before, self._elements[element], after], 0)

    def scan(self, predicate: Predicate, tensor: Tensor) -> Tensor:
        with tf.device(self.place):
            elements = getattr(tf.math, _ELEMENT_TESTS[predicate])(tensor)
            return (tf.reduce_all if predicate == "is_finite" else tf.reduce_any)(elements)

    def answer(self, scanned: Tensor) -> bool:
        return bool(scanned.numpy())

    def mask(self, predicate: Predicate, tensor: Tensor) -> bytes:
        with tf.device(self.place):
            return bytes(getattr(tf.math, _ELEMENT_TESTS[predicate])(tensor).numpy().tobytes())

    def transposed(self, matrix: Tensor) -> Tensor:
        with tf.device(self.place):
            return tf.transpose(matrix)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        with tf.device(self.place):
            return tf.matmul(left, right)

    def convolve(self, images: Tensor, filters: Tensor) -> Tensor:
        with tf.device(self.place):
            return tf.nn.conv2d(images, filters, strides=1, padding="VALID")

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        with tf.device(self.place):
            scores = tf.matmul(query, key, transpose_b=True) * (1 / math.sqrt(query.shape[-1]))
            return tf.matmul(tf.nn.softmax(scores), value)

    def train(
        self, inputs: Tensor, targets: Tensor, weights: Sequence[Tensor], rate: float
    ) -> Sequence[Tensor]:
        with tf.device(self.place):
            with tf.GradientTape() as tape:
                tape.watch(weights)
                lowered, first, second = (
                    tf.cast(each, self.mixed_precision.name) for each in (inputs, *weights)
                )
                outputs = tf.cast(tf.tanh(lowered @ first) @ second, tf.float32)
                loss = tf.reduce_mean(tf.square(outputs - targets))
            return [
                weight - rate * gradient for weight, gradient in zip(weights, tape.gradient(loss, weights))
            ]

    def model_precision(self) -> DType:
        return keras.precision(has_gpus=bool(self.backend.accelerators))

    def fit(
        self, inputs: Tensor, targets: Tensor, weights: Sequence[Tensor], rate: float
    ) -> Sequence[Tensor]:
        with tf.device(self.place):
            # Keras 3 turns XLA on for any device but Apple's, and a plug-in need not have it.
            return keras.fit(inputs, targets, weights, rate, allow_xla=not self._is_plugin)

    def gated(self, left: Tensor, right: Tensor, compiled: bool) -> Tensor:
        function = tf.function(_gated, jit_compile=True, autograph=False) if compiled else _gated
        try:
            with tf.device(self.place):
                return function(left, right)
        except tf.errors.OpError as error:
            if self._is_plugin and re.search(_NO_XLA, error.message):
                raise Skip(f"{self} has no XLA compiler") from None
            raise

    def from_numpy(self, values: Any) -> Tensor:
        with tf.device(self.place):
            return tf.identity(tf.constant(values))

    def to_numpy(self, tensor: Tensor) -> Any:
        return tensor.numpy()


@functools.lru_cache(maxsize=None)
def _has_bfloat16_kernel(operation: str, device_type: str) -> bool:
    return any(
        all(
            tf.bfloat16.as_datatype_enum in each.allowed_values.list.type
            for each in kernel.constraint
            if each.name == "T"
        )
        for kernel in kernels.get_registered_kernels_for_op(operation).kernel
        if kernel.device_type == device_type
    )


def _gated(left: Tensor, right: Tensor) -> Tensor:
    return tf.tanh(left @ right) * 2 + 1

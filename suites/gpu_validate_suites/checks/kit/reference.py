"""The answers that the frameworks are held to, worked out in plain Python floats (float64)."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Callable, List, Sequence

from gpu_validate_suites.backends.arrays import Array

Matrix = List[Sequence[float]]


def rows(array: Array) -> Matrix:
    """The array as a matrix whose rows are its last axis."""
    values, width = array.values(), array.shape[-1]
    return [values[start : start + width] for start in range(0, len(values), width)]


def flat(matrix: Matrix) -> list[float]:
    return list(itertools.chain.from_iterable(matrix))


def transpose(matrix: Matrix) -> Matrix:
    return list(zip(*matrix))


def matmul(left: Matrix, right: Matrix) -> Matrix:
    columns = transpose(right)
    return [[sum(map(operator.mul, row, column)) for column in columns] for row in left]


def convolve(images: Array, filters: Array) -> Matrix:
    count, height, width, _ = images.shape
    filter_height, filter_width = filters.shape[:2]
    pixels = rows(images)
    corners = itertools.product(
        range(count), range(height - filter_height + 1), range(width - filter_width + 1)
    )
    offsets = list(itertools.product(range(filter_height), range(filter_width)))
    patches: Matrix = [
        flat([pixels[(image * height + y + dy) * width + x + dx] for dy, dx in offsets])
        for image, y, x in corners
    ]
    return matmul(patches, rows(filters))


def attend(query: Array, key: Array, value: Array) -> Matrix:
    positions, features = query.shape[-2:]
    queries, keys, values = rows(query), rows(key), rows(value)
    outputs: Matrix = []
    for start in range(0, len(queries), positions):
        head = slice(start, start + positions)
        scores = matmul(queries[head], transpose(keys[head]))
        powers = [[math.exp(score / math.sqrt(features)) for score in row] for row in scores]
        outputs += matmul([[power / sum(row) for power in row] for row in powers], values[head])
    return outputs


def train(inputs: Matrix, targets: Matrix, weights: Sequence[Matrix], rate: float) -> list[Matrix]:
    """One step of gradient descent on the mean squared error of `tanh(inputs @ w0) @ w1`."""
    first, second = weights
    hidden: Matrix = [[math.tanh(value) for value in row] for row in matmul(inputs, first)]
    count = len(targets) * len(targets[0])
    output_slope = _combine(
        lambda output, target: 2 * (output - target) / count, matmul(hidden, second), targets
    )
    hidden_slope = _combine(
        lambda slope, h: slope * (1 - h * h), matmul(output_slope, transpose(second)), hidden
    )
    gradients = matmul(transpose(inputs), hidden_slope), matmul(transpose(hidden), output_slope)
    return [
        _combine(lambda w, g: w - rate * g, weight, gradient) for weight, gradient in zip(weights, gradients)
    ]


def _combine(function: Callable[[float, float], float], left: Matrix, right: Matrix) -> Matrix:
    return [list(map(function, *pair)) for pair in zip(left, right)]

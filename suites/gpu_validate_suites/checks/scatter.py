"""Data reaches each device and comes back bit for bit."""

from __future__ import annotations

from typing import Any, Sequence

from gpu_validate_suites.backends.arrays import FLOAT32, FLOATS, Array, DType
from gpu_validate_suites.backends.base import Device
from gpu_validate_suites.backends.capabilities import Arrays, Copies, PinnedCopies, Scatters
from gpu_validate_suites.backends.verify import expect_equal, expect_same_bits, fetch
from gpu_validate_suites.checks.kit import reference
from gpu_validate_suites.checks.kit.registry import check
from gpu_validate_suites.checks.kit.scattering import scatter, scatter_to_each
from gpu_validate_suites.contract.outcomes import Mismatch

LARGE = (257, 1021)  # a megabyte: small copies take another path through a driver


@check("copies", dtype=FLOATS)
def tensor(device: Copies, dtype: DType) -> None:
    """A tensor keeps its values, shape and type."""
    device.require(dtype)
    _round_trip(device, Array.seeded(dtype, (3, 5, 7), device.name))
    _round_trip(device, Array.seeded(dtype, (6, 6), device.name))


@check("copies")
def flat_list(device: Copies) -> None:
    """A list keeps its length and order."""
    _round_trip(device, [Array.seeded(FLOAT32, (2, 3), index) for index in range(3)])


@check("copies")
def nested_lists(device: Copies) -> None:
    """Nested lists keep their structure."""
    a, b, c, d = (Array.seeded(FLOAT32, (index + 1, 3), index) for index in range(4))
    _round_trip(device, [a, [b, [c], []], [[d]]])


@check("copies")
def empty(device: Copies) -> None:
    """A tensor of no elements keeps its shape."""
    _round_trip(device, Array(FLOAT32, (0, 3), b""))


@check("arrays")
def non_contiguous(device: Arrays) -> None:
    """A transposed view arrives in its logical order, in both directions."""
    host = device.backend.host
    assert isinstance(host, Arrays)
    matrix = Array.seeded(FLOAT32, (5, 9), device.name)
    wanted = Array.of_values(FLOAT32, (9, 5), reference.flat(reference.transpose(reference.rows(matrix))))
    for source, destination in ((host, device), (device, host)):
        copy = destination.receive(source.transposed(source.upload(matrix)))
        _expect_copy(copy, wanted, destination, "the copy of a transposed view")


@check("pinned-copies")
def asynchronous(device: PinnedCopies) -> None:
    """Copies that do not block, from and to pinned memory on a GPU, are whole after one wait."""
    array = _fresh("asynchronous", device)
    expect_same_bits(device.pinned_round_trip(array), array, "the asynchronous copy")


@check("copies")
def host_to_device(device: Copies) -> None:
    """A copy from the host overwrites every element of its destination."""
    _copy_over_poison(device.backend.host, device)


@check("copies", per="pair")
def device_to_device(source: Copies, destination: Copies) -> None:
    """A copy between two devices overwrites every element of its destination."""
    _copy_over_poison(source, destination)


@check("copies", per="backend", shares=["even", "uneven"])
def split_and_gather(backend: Scatters, shares: str) -> None:
    """A batch is split over all devices, each gets its own rows, and gathering restores it."""
    devices = list(backend.accelerators or [backend.host])
    if len(devices) == 1:
        devices *= 3
    rows = [2 if shares == "even" else 1 + index % 3 for index in range(len(devices))]
    batch = Array.seeded(FLOAT32, (sum(rows), 5), shares)
    parts = backend.split(backend.host.upload(batch), devices, rows)
    expect_equal(len(parts), len(devices), "number of parts")
    remaining = reference.rows(batch)
    for index, (part, device, count) in enumerate(zip(parts, devices, rows)):
        share, remaining = remaining[:count], remaining[count:]
        wanted = Array.of_values(FLOAT32, (count, 5), reference.flat(share))
        _expect_copy(part, wanted, device, f"part {index}, on {device}")
    _expect_copy(backend.gather(parts), batch, backend.host, "the gathered batch")


def _round_trip(device: Copies, wanted: Any) -> None:
    backend = device.backend
    original = _uploaded(wanted, backend.host)
    copies = scatter_to_each(original, [device])
    expect_equal(len(copies), 1, "number of copies")
    _expect_copy(copies[0], wanted, device, "the copy")
    returned = scatter(copies[0], backend.host)
    _expect_copy(returned, wanted, backend.host, "what came back")
    on_host = [original, returned, copies[0]] if device is backend.host else [original, returned]
    addresses = [backend.host_address(each) for each in _filled(on_host, [wanted] * len(on_host))]
    if len(set(addresses)) < len(addresses):
        raise Mismatch("no copy was made: the result shares its memory with the original")


def _uploaded(value: Any, device: Device) -> Any:
    return device.upload(value) if isinstance(value, Array) else [_uploaded(item, device) for item in value]


def _filled(tensors: Any, arrays: Any) -> Sequence[Any]:
    """The tensors of a structure that have elements, and so an address."""
    if isinstance(arrays, Array):
        return [tensors] if arrays.size else []
    return [leaf for pair in zip(tensors, arrays) for leaf in _filled(*pair)]


def _expect_copy(got: Any, wanted: Any, device: Device, what: str) -> None:
    if isinstance(wanted, Array):
        expect_same_bits(fetch(got, device, what), wanted, what)
        return
    expect_equal(type(got).__name__, "list", f"type of {what}")
    expect_equal(len(got), len(wanted), f"length of {what}")
    for index, pair in enumerate(zip(got, wanted)):
        _expect_copy(*pair, device, f"{what}[{index}]")


def _copy_over_poison(source: Copies, destination: Copies) -> None:
    array = _fresh(source.backend.name, source, destination)
    poison = destination.upload(array._replace(data=b"\xff" * len(array.data)))
    copy = destination.overwrite(poison, source.upload(array))
    _expect_copy(copy, array, destination, f"the copy from {source} to {destination}")


def _fresh(*seed: object) -> Array:
    """Values that no earlier copy can have left behind in memory."""
    row = Array.seeded(FLOAT32, LARGE[1:], list(map(str, seed))).data
    rotations = (row[4 * turn :] + row[: 4 * turn] for turn in range(LARGE[0]))
    return Array(FLOAT32, LARGE, b"".join(rotations))

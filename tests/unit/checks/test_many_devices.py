"""MIG instances and partitions, which are many devices on few GPUs."""

import itertools
from types import SimpleNamespace

import pytest

from gpu_validate_suites.backends.capabilities import Outcome
from gpu_validate_suites.checks import collectives
from gpu_validate_suites.checks.kit import registry
from tests.unit.checks.running import meter


@pytest.mark.parametrize(
    "sizes", [[1] * 8, [1] * 16, [8] * 8, [7] + [8] * 7, [8] * 7 + [7], [4] * 8, [8] * 4]
)
def test_the_pairs_cross_every_link_and_leave_no_device_out(sizes):
    names = [f"{gpu}.{part}" for gpu, size in enumerate(sizes) for part in range(size)]
    pairs = registry.pairs(names)
    assert len(pairs) <= 240
    assert {source for source, _ in pairs} == {destination for _, destination in pairs} == set(names)
    crossed = {tuple(int(float(name)) for name in pair) for pair in pairs}
    assert crossed >= set(itertools.permutations(range(len(sizes)), 2))


@pytest.mark.parametrize(("instances", "ranks"), [([], 3), (["cuda:0", "cuda:1", "cuda:2"], 1)])
def test_mig_instances_are_not_joined(instances, ranks):
    backend = SimpleNamespace(
        accelerators=[SimpleNamespace(name=f"cuda:{index}") for index in range(3)],
        collectives=lambda devices: [{"all_reduce": Outcome(None, 1.0)} for _ in devices],
    )
    readings = meter()
    readings.mig_instances = instances
    collectives.all_reduce(backend, readings)
    assert readings.metrics["ranks"]["value"] == ranks

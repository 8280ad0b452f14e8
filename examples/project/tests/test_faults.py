"""These two go wrong on purpose."""

import ctypes


def test_a_custom_operation_crashes():
    assert ctypes.string_at(0)


def test_there_are_enough_samples(samples):
    assert len(samples["inputs"]) == 4

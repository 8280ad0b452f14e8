"""Only a plug-in's device may lack XLA, and only that error is a skip."""

from unittest import mock

import pytest

from gpu_validate_suites.contract.outcomes import Skip

pytestmark = pytest.mark.tier("frameworks")


@pytest.mark.parametrize(
    ("name", "message", "skips"),
    [
        ("mps:0", "could not find registered platform with id: 0x1051fc880", True),
        ("mps:0", "libdevice not found", False),
        ("cuda:0", "could not find registered platform with id: 0x1051fc880", False),
    ],
)
def test_a_failure_to_compile(backend, name, message, skips):
    import tensorflow as tf

    loaded = backend("tensorflow")
    device = type(loaded.host)(loaded, name, "CPU:0", None)
    failing = mock.Mock(side_effect=tf.errors.NotFoundError(None, None, message))
    wanted = Skip if skips else tf.errors.NotFoundError
    with mock.patch.object(tf, "function", return_value=failing), pytest.raises(wanted):
        device.gated(None, None, compiled=True)

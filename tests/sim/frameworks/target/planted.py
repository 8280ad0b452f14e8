"""The faults that tests/support/standins.py has planted in torch's last device."""

import os

import torch


def has_no_wait(device, count):
    return device == count - 1 and "STANDIN_NO_WAIT" in os.environ


def spoil(op, result, place, count):
    """The value and the device of an operation's result, which is still a CPU tensor."""
    names = (op.overloadpacket.__name__, op.__name__) if place.index == count - 1 else ()
    if os.environ.get("STANDIN_WRONG_VALUE") in names:
        result[(-1,) * result.dim()] += result.abs().max()
    if os.environ.get("STANDIN_WRONG_DEVICE") in names:
        place = torch.device(place.type, 0)
    return result, place

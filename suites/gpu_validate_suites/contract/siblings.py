"""How far GPUs of one model in one machine may differ. The target measures again, and the judge compares."""

from __future__ import annotations

from typing import NamedTuple


class Margin(NamedTuple):
    of_the_usual: float  # the least share of what most of three or more GPUs reach
    of_the_best: float  # the least share of what any one reaches


# A GPU on the far socket reaches the host at about two thirds of a near one's rate.
_OVER_A_LINK = Margin(0.6, 0.4)
# At its power limit, one healthy chip runs a tenth faster than the next.
_UNDER_LOAD = Margin(0.75, 0.6)

MARGINS = {
    "bandwidth.device_memory": Margin(0.85, 0.75),
    "bandwidth.host_to_device": _OVER_A_LINK,
    "bandwidth.device_to_host": _OVER_A_LINK,
    "bandwidth.peer": _OVER_A_LINK,
    "stress.burn": _UNDER_LOAD,
    "stress.products": _UNDER_LOAD,
}

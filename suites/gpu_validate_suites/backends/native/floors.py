"""The least GB/s that a healthy GPU reaches, from what it says of itself; 0 where it says too little.

They catch a device that is far off. `expect` is the place for a tight limit on a known model.
"""

from __future__ import annotations

from typing import Mapping

from gpu_validate_suites.contract.facts.backends import NativeDevice
from gpu_validate_suites.contract.facts.monitor import PeerLinks
from gpu_validate_suites.probes.machine.pcie import LANE_RATES

# A partition, or a client with a share of the multiprocessors, may report the whole memory bus.
PER_MULTIPROCESSOR = 25.0
SERVER_SHARE = 0.25
DESKTOP_SHARE = 0.02  # on battery, a laptop's memory runs at a tenth of its clock
HOST_SHARE = 0.04  # confidential computing encrypts every copy, and the GPU cannot see a narrow hop upstream
PEER_SHARE = 0.01  # some processors pass peer traffic between sockets at under 1 GB/s
PER_NVLINK = 5.0  # a fifth of the slowest that an NVSwitch has


def memory(facts: NativeDevice, data_centre: bool) -> float:
    if facts.get("integrated"):
        return 0.0
    peak = 2 * facts.get("memory_clock", 0) * facts.get("memory_bus", 0) / 8 / 1e6
    return min(peak, PER_MULTIPROCESSOR * facts["multiprocessors"]) * (
        SERVER_SHARE if data_centre else DESKTOP_SHARE
    )


def host(link: Mapping[str, int]) -> float:
    """The floor for the link as it runs now. A narrow link is a finding of its own."""
    return HOST_SHARE * _link_rate(link.get("link_gen", 0), link.get("link_width", 0))


def peer(*idle_links: Mapping[str, int]) -> float:
    return PEER_SHARE * min(
        _link_rate(link.get("link_gen_max", 0), link.get("link_width", 0)) for link in idle_links
    )


def through_a_switch(*ends: PeerLinks) -> float:
    return PER_NVLINK * min(links["active"] if links.get("switched") else 0 for links in ends)


def _link_rate(generation: int, lanes: int) -> float:
    return LANE_RATES.get(generation, 0.0) * lanes

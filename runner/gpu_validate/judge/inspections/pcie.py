"""The PCIe link of each GPU, as it ran under the load of the copies to and from the host."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpu_validate.judge.gpus import Gpu, usable
from gpu_validate.judge.inspections.results import failed, noted, passed
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.facts.monitor import LINK
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Result

_OVER_THE_LINK = ("bandwidth.host_to_device", "bandwidth.device_to_host")


class Link(NamedTuple):
    """0 is not known."""

    gen: int
    most_gen: int
    width: int
    most_width: int

    @property
    def lost_generations(self) -> int:
        return self.most_gen - self.gen if 0 < self.gen < self.most_gen else 0

    @property
    def share_of_lanes(self) -> float:
        return self.width / self.most_width if 0 < self.width < self.most_width else 1

    @property
    def is_crippled(self) -> bool:
        """A quarter of its lanes, the first generation, or under a quarter of its rate."""
        share = self.share_of_lanes / 2**self.lost_generations
        return self.share_of_lanes <= 1 / 4 or share < 1 / 4 or self.gen == 1 < self.most_gen


def under_load(seen: Situation, device: str) -> Link:
    legs = [seen.result(CheckId(check, "native", device)).get("metrics", {}) for check in _OVER_THE_LINK]
    return Link(*(int(max((leg[key]["value"] for leg in legs if key in leg), default=0)) for key in LINK))


def inspect(seen: Situation) -> Iterator[Result]:
    gpus = usable(seen)
    links = {name: under_load(seen, name) for name in gpus}
    for name, gpu in gpus.items():
        if links[name].width and not gpu.before.get("c2c"):
            model = gpu.device.get("model")
            siblings = [links[each.name] for each in gpus.values() if each.device.get("model") == model]
            yield _judged(gpu, links[name], siblings)


def _judged(gpu: Gpu, link: Link, siblings: Sequence[Link]) -> Result:
    id = CheckId("bandwidth.link", gpu.name)
    # Where the slot cannot be seen, as in a cloud, it may well have half the lanes, or be a generation older.
    sure = gpu.before.get("slot_known") and not gpu.before.get("passed_through")
    older = link.lost_generations and (sure or any(each.gen > link.gen for each in siblings))
    narrower = link.share_of_lanes < 1 and (sure or any(each.width > link.width for each in siblings))
    faults = []
    if older or link.lost_generations > 1 or link.gen == 1 < link.most_gen:
        faults.append(f"Gen{link.gen} of Gen{link.most_gen}")
    if narrower or link.share_of_lanes < 1 / 2:
        faults.append(f"x{link.width} of x{link.most_width}")
    if faults:
        outcome = failed if gpu.is_data_centre and link.is_crippled else noted
        return outcome(id, "pcie-degraded", f"runs at {' and '.join(faults)} under load", device=gpu.name)
    if gpu.is_data_centre and 4 * link.width <= (lanes := gpu.before.get("card_width", 0)):
        message = f"runs at x{link.width}, which is all that its slot has; the card has x{lanes}"
        return noted(id, "pcie-degraded", message, device=gpu.name)
    return passed(id, f"Gen{link.gen} x{link.width} under load", device=gpu.name)

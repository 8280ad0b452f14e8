"""GPUs of one model in one machine are each other's baseline, for rates and for the bits of a product."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from gpu_validate.judge.gpus import Gpu, usable
from gpu_validate.judge.inspections.siblings import bits, rates
from gpu_validate.judge.inspections.siblings.groups import split
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.messages import Result
from gpu_validate_suites.contract.siblings import MARGINS


def inspect(seen: Situation) -> Iterator[Result]:
    gpus = usable(seen)
    if len(gpus) < 2:
        return
    measured: dict[str, list[Result]] = defaultdict(list)
    for result in seen.results.values():
        if result["name"] in MARGINS and result.get("status") == "passed" and result["device"] in gpus:
            measured[result["name"]].append(result)
    for cohort in split(gpus.values(), _model):
        yield from bits.compare(seen, cohort, measured)
        yield from rates.compare(seen, cohort, measured)


def _model(gpu: Gpu) -> Hashable:
    return tuple(gpu.device.get(key) for key in ("model", "arch", "multiprocessors", "memory_bus"))

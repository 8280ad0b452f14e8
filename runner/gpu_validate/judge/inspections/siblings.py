"""GPUs of one model in one machine are each other's baseline, for rates and for the bits of a product."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from statistics import median_low

from gpu_validate.judge import layers
from gpu_validate.judge.gpus import Gpu, usable
from gpu_validate.judge.inspections import pcie
from gpu_validate.judge.inspections.health.readiness import unlisted_use
from gpu_validate.judge.inspections.results import failed, noted, passed
from gpu_validate.judge.situation import Situation
from gpu_validate.report.words import figure
from gpu_validate_suites.contract import grades
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Result
from gpu_validate_suites.contract.siblings import MARGINS, Margin

_BURNS = ("stress.burn", "stress.products")
_PEER = "bandwidth.peer"
_WORDS = {
    "device_memory": "its memory copies at",
    "host_to_device": "it reads from the host at",
    "device_to_host": "it writes to the host at",
    "to_peers": "it sends to its peers at",
    "from_peers": "it receives from its peers at",
    "burn": "its float32 products run at",
    "tensor": "its tensor cores run at",
    "products": "the framework's products run at",
}
_SHORTEST_PRODUCTS = 10  # seconds. They are timed by the host's clock, which a short run's start upsets.
_MOST_PAIRS = 0.75
_OVER_PCIE = Margin(0.4, 0.4)  # through the processor, a copy has half the rate that it has within a switch


def inspect(seen: Situation) -> Iterator[Result]:
    gpus = usable(seen)
    if len(gpus) < 2:
        return
    measured: dict[str, list[Result]] = defaultdict(list)
    for result in seen.results.values():
        if result["name"] in MARGINS and result.get("status") == "passed" and result["device"] in gpus:
            measured[result["name"]].append(result)
    for cohort in _split(gpus.values(), _model):
        yield from _bits(seen, cohort, measured)
        yield from _rates(seen, [gpu for gpu in cohort if _is_ours_alone(seen, gpu)], measured)


def odd_ones(rates: Mapping[str, float], margin: Margin) -> dict[str, float]:
    """Those that are too slow, each with the rate that it is held against."""
    usual, best = median_low(rates.values()), max(rates.values())
    odd = {name: best for name, rate in rates.items() if rate < margin.of_the_best * best}
    return odd | {name: usual for name, rate in rates.items() if rate < margin.of_the_usual * usual}


def _split(gpus: Iterable[Gpu], key: Callable[[Gpu], Hashable]) -> list[list[Gpu]]:
    """The groups that have a key in common, and more than one GPU."""
    groups = defaultdict(list)
    for gpu in gpus:
        groups[key(gpu)].append(gpu)
    return [group for group in groups.values() if len(group) > 1]


def _model(gpu: Gpu) -> Hashable:
    return tuple(gpu.device.get(key) for key in ("model", "arch", "multiprocessors", "memory_bus"))


def _is_ours_alone(seen: Situation, gpu: Gpu) -> bool:
    memory = seen.result(CheckId("memory.patterns_read_back", "native", gpu.name)).get("metrics", {})
    busy = gpu.before.get("processes") or unlisted_use(gpu.before, gpu.device)
    return not (busy or "in_use" in memory or gpu.before.get("mig") or gpu.device.get("integrated"))


def _metric(results: Iterable[Result], name: str) -> dict[str, float]:
    return {
        each["device"] or "": each["metrics"][name]["value"]
        for each in results
        if name in each.get("metrics", {})
    }


def _rates(seen: Situation, gpus: Sequence[Gpu], measured: Mapping[str, list[Result]]) -> Iterator[Result]:
    # ECC costs some memory a tenth of its rate.
    for alike in _split(gpus, lambda gpu: grades.has_ecc(gpu.device, gpu.before)):
        check = "bandwidth.device_memory"
        yield from _compared(alike, check, "device_memory", _metric(measured[check], "rate"))

    def slot(gpu: Gpu) -> Hashable:
        link = pcie.under_load(seen, gpu.name)
        return link.most_gen, link.most_width

    for alike in _split(gpus, slot):
        for measure in ("host_to_device", "device_to_host"):
            check = f"bandwidth.{measure}"
            yield from _compared(alike, check, measure, _metric(measured[check], "rate"))

    def layout(gpu: Gpu) -> Hashable:
        return gpu.is_on_a_full_mesh or _has_links(gpu) or (slot(gpu), gpu.before.get("numa_node"))

    if len({gpu.pci for gpu in gpus}) == len(gpus):  # partitions of one GPU need no link
        for alike in _split(gpus, layout):
            if alike[0].is_on_a_full_mesh:
                yield from _peers(alike, measured[_PEER], MARGINS[_PEER])
            elif not _has_links(alike[0]):
                yield from _peers(alike, measured[_PEER], _OVER_PCIE)
            elif not _has_partners_elsewhere(seen, alike):
                yield from _peers(alike, measured[_PEER], MARGINS[_PEER])
    burn, products = _BURNS
    long_enough = [each for each in measured[products] if each.get("seconds", 0) >= _SHORTEST_PRODUCTS]
    for check, measure, metric, results in (
        (burn, "burn", "rate", measured[burn]),
        (burn, "tensor", "tensor_rate", measured[burn]),
        (products, "products", "rate", long_enough),
    ):
        for alike in _of_one_size(gpus, results):
            yield from _compared(alike, check, measure, _metric(results, metric))


def _has_links(gpu: Gpu) -> bool:
    return bool(gpu.before.get("peer_links", {}).get("active"))


def _has_partners_elsewhere(seen: Situation, gpus: Sequence[Gpu]) -> bool:
    """Whether the machine has further GPUs, to which the best path of one of these may lead."""
    return max(len(seen.monitor.get("gpus", ())), len(layers.on_the_bus(seen, seen.accelerator))) > len(gpus)


def _of_one_size(gpus: Sequence[Gpu], burns: Sequence[Result]) -> list[list[Gpu]]:
    sides = _metric(burns, "side")
    return _split((gpu for gpu in gpus if gpu.name in sides), lambda gpu: sides[gpu.name])


def _compared(
    gpus: Sequence[Gpu], check: str, measure: str, rates: Mapping[str, float], margin: Margin | None = None
) -> Iterator[Result]:
    rates = {gpu.name: rates[gpu.name] for gpu in gpus if gpu.name in rates}
    odd = odd_ones(rates, margin or MARGINS[check]) if len(rates) > 1 else None
    unit = "TFLOP/s" if check in _BURNS else "GB/s"
    for gpu in (gpu for gpu in gpus if odd is not None and gpu.name in rates):
        id, rate = CheckId(f"{check.partition('.')[0]}.siblings", gpu.name, measure), rates[gpu.name]
        said = f"{_WORDS[measure]} {figure(rate)} {unit}"
        if odd and gpu.name in odd:
            again = "throughout the burn" if check in _BURNS else "on a second measurement too"
            message = (
                f"{said} {again}, {_percent(rate / odd[gpu.name])} of its siblings' {figure(odd[gpu.name])}"
            )
            yield _too_slow(id, gpu, check, message)
        else:
            yield passed(
                id, f"{said}; the best of {len(rates)} has {figure(max(rates.values()))}", device=gpu.name
            )


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _too_slow(id: CheckId, gpu: Gpu, check: str, message: str) -> Result:
    outcome = failed if gpu.is_data_centre else noted
    return {**outcome(id, "too-slow", message, device=gpu.name), "data": {"check": check, "siblings": True}}


def _peers(gpus: Sequence[Gpu], copies: Sequence[Result], margin: Margin) -> Iterator[Result]:
    """Paths differ by the machine's layout, so each GPU is judged by its best one."""
    names = {gpu.name: gpu for gpu in gpus}
    paths = {
        (each["labels"][1], each["labels"][2]): each["metrics"]["rate"]["value"]
        for each in copies
        if each["metrics"]["direct"]["value"] and names.keys() >= set(each["labels"][1:])
    }
    results: list[Result] = []
    # Of two GPUs, what one sends is what the other receives.
    for end, measure in enumerate(("to_peers", "from_peers")[: len(gpus) - 1]):
        best = {path[end]: rate for path, rate in sorted(paths.items(), key=lambda item: item[1])}
        results += _compared(gpus, _PEER, measure, best, margin)
    yield from results
    blamed = {each["device"] for each in results if "kind" in each}
    usual = median_low(paths.values()) if paths else 0
    alike = sum(abs(rate - usual) <= 0.15 * usual for rate in paths.values())
    for path, rate in paths.items() if alike >= _MOST_PAIRS * len(paths) else ():
        if rate < margin.of_the_best * usual and blamed.isdisjoint(path):
            message = f"it sends to {names[path[1]].label} at {figure(rate)} GB/s on a second measurement too"
            message += f", {_percent(rate / usual)} of the other pairs' {figure(usual)}"
            yield _too_slow(CheckId("bandwidth.siblings", *path), names[path[0]], _PEER, message)


def _bits(seen: Situation, gpus: Sequence[Gpu], measured: Mapping[str, list[Result]]) -> Iterator[Result]:
    burn, products = _BURNS
    for check, measure, metric in (
        (burn, "burn", "fingerprint"),
        (burn, "tensor", "tensor_fingerprint"),
        (products, "products", "fingerprint"),
    ):
        prints = _metric(measured[check], metric)
        for alike in _of_one_size([gpu for gpu in gpus if gpu.name in prints], measured[check]):
            yield from _same_bits({gpu.name: prints[gpu.name] for gpu in alike}, measure)
    # Where a sibling's tensor cores get the known product right, the kernel is not at fault.
    if any(gpu.name in _metric(measured[burn], "tensor_fingerprint") for gpu in gpus):
        for result in (seen.result(CheckId(burn, "native", gpu.name)) for gpu in gpus):
            if result.get("kind") == "nothing":
                message = f"{result['message']}, and a sibling gets it right"
                yield {**result, "kind": "silent-corruption", "message": message}


def _same_bits(prints: Mapping[str, float], measure: str) -> Iterator[Result]:
    votes = Counter(prints.values()).most_common()
    (usual, most), products = votes[0], "tensor-core products" if measure == "tensor" else "products"
    if len(votes) > 1 and votes[1][1] == most:
        message = f"{' and '.join(prints)} get different bits from the same {products}"
        yield failed(CheckId("stress.same_bits", *prints, measure), "silent-corruption", message)
        return
    for name, value in prints.items():
        id = CheckId("stress.same_bits", name, measure)
        if value == usual:
            yield passed(id, f"{most} GPUs agree", device=name)
        else:
            message = f"its {products} of fixed operands have other bits than those of {most} siblings"
            yield failed(id, "silent-corruption", message, device=name)

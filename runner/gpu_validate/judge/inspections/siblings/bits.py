"""The GPU that gets other bits from a product than its siblings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gpu_validate.judge.gpus import Gpu
from gpu_validate.judge.inspections.results import failed, passed
from gpu_validate.judge.inspections.siblings.groups import BURNS, Measured, of_one_size, readings
from gpu_validate.judge.situation import Situation
from gpu_validate_suites.contract.ids import CheckId
from gpu_validate_suites.contract.messages import Result


def compare(seen: Situation, gpus: Sequence[Gpu], measured: Measured) -> Iterator[Result]:
    burn, products = BURNS
    for check, measure, metric in (
        (burn, "burn", "fingerprint"),
        (burn, "tensor", "tensor_fingerprint"),
        (products, "products", "fingerprint"),
    ):
        prints = readings(measured[check], metric)
        for alike in of_one_size([gpu for gpu in gpus if gpu.name in prints], measured[check]):
            yield from _same_bits({gpu.name: prints[gpu.name] for gpu in alike}, measure)
    # Where a sibling's tensor cores get the known product right, the kernel is not at fault.
    if any(gpu.name in readings(measured[burn], "tensor_fingerprint") for gpu in gpus):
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

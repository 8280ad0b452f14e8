"""The devices that tests may use, as the back ends list them."""

from __future__ import annotations

import functools
import importlib
import warnings
from typing import Any, NamedTuple, NoReturn

import pytest

from gpu_validate_suites.backends import module_of
from gpu_validate_suites.plugin import packages
from gpu_validate_suites.probes.gpu import presence


class Accelerators(NamedTuple):
    names: tuple[str, ...] = ()  # cuda:0, rocm:0
    why_none: str = ""


def parameters(config: pytest.Config) -> list[str]:
    """The devices that `torch_device` takes. A missing, required accelerator gets one, which fails."""
    kind = config.getoption("use_accelerator")
    names = accelerators("torch", kind).names
    if not names and config.getoption("require_accelerator"):
        names = ("gpu" if kind in ("auto", "cpu") else kind,)
    return ["cpu", *names]


def torch_device(name: str, config: pytest.Config) -> Any:
    installed = packages.working("torch").present
    if name != "cpu" and ":" not in name:
        missing(name, accelerators("torch", config.getoption("use_accelerator")).why_none, config)
    if not installed:
        skip("needs torch, which is not installed")
    return importlib.import_module("torch").device(name.replace("rocm", "cuda"))


@functools.lru_cache(maxsize=None)
def accelerators(backend: str, kind: str) -> Accelerators:
    if kind == "cpu":
        return Accelerators(why_none="this run is limited to the CPU")
    if backend != "native" and not packages.attempt(backend).present:
        return Accelerators(why_none=f"{backend} is not installed")
    try:
        # A project's `filterwarnings = error` is meant for its own code.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _listed(backend, kind)
    except Exception as error:  # the test that needs a device reports it; the others still run
        return Accelerators(why_none=f"{type(error).__name__}: {error}")


def _listed(backend: str, kind: str) -> Accelerators:
    if backend != "native":
        packages.working(backend)
    elif (kind := presence.resolve(kind, hardware=True)) not in ("cuda", "rocm"):
        return Accelerators(why_none="no framework is installed, and the machine shows no GPU")
    if backend == "tensorflow":
        return _listed_by_tensorflow(kind)
    facts: dict[str, Any] = {}
    loaded = module_of(backend).load("gpu" if kind == "auto" else kind, facts.update)
    names = tuple(device.name for device in loaded.accelerators)
    loaded.close()
    if not names and kind == "auto" and facts.get("other_accelerators"):
        return _listed(backend, next(iter(facts["other_accelerators"])))
    return Accelerators(names, facts.get("why_no_devices") or f"{backend} finds none")


def _listed_by_tensorflow(kind: str) -> Accelerators:
    """TensorFlow's GPUs, without its back end, which would change its placement and memory settings."""
    from gpu_validate_suites.backends.tensorflow.build import vendor

    built_for = vendor() or "mps"  # Apple's is the one GPU that a plain build reaches
    reachable = kind in ("auto", built_for) or (kind == "gpu" and vendor())
    gpus = importlib.import_module("tensorflow").config.list_physical_devices("GPU") if reachable else []
    return Accelerators(tuple(f"{built_for}:{index}" for index in range(len(gpus))), "tensorflow finds none")


def missing(wanted: str, why: str, config: pytest.Config) -> NoReturn:
    reason = f"needs {'a GPU' if wanted == 'gpu' else f'a {wanted} device'}: {why}"
    if config.getoption("require_accelerator"):
        pytest.fail(reason, pytrace=False)
    skip(reason)


def skip(reason: str) -> NoReturn:
    skipped = pytest.skip.Exception(reason)
    skipped._use_item_location = True  # so that `-rs` names the test, and not this line
    raise skipped

"""Load a driver, start it and describe its devices, publishing each fact as soon as it is known."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Callable, cast

from gpu_validate_suites.backends.native.context import Context
from gpu_validate_suites.backends.native.drivers import Cuda, Driver, Hip
from gpu_validate_suites.backends.native.libraries import LoadError
from gpu_validate_suites.contract.drivers import COMPUTE_MODES
from gpu_validate_suites.contract.facts.backends import NativeDevice, NativeFacts
from gpu_validate_suites.contract.messages import Publish
from gpu_validate_suites.contract.outcomes import DriverError, Skip

DRIVERS: dict[str | None, type[Cuda | Hip]] = {"cuda": Cuda, "rocm": Hip}

# Not every release answers these, and no check depends on them.
OPTIONAL_ATTRIBUTES: dict[str, Callable[[int], object]] = {
    "integrated": bool,
    "watchdog": bool,
    "ecc": bool,
    "compute_mode": dict(enumerate(COMPUTE_MODES)).get,
    "memory_clock": int,
    "memory_bus": int,
}

# They last as long as the framework's own contexts, so that the kernels are compiled once.
_BEHIND_A_FRAMEWORK: dict[str, list[Context]] = {}


def start(accelerator: str | None, publish: Publish[NativeFacts]) -> list[Context]:
    if accelerator not in DRIVERS:
        raise ValueError(f"the native back end drives cuda and rocm, not {accelerator}")
    publish({"vendor": DRIVERS[accelerator].vendor})
    try:
        driver = DRIVERS[accelerator](publish)
    except LoadError as error:
        publish({"load_error": str(error)})
        raise
    publish({"library": driver.path})
    with suppress(DriverError):  # whatever stops this will stop `init` too, with a better message
        publish({"api_version": driver.version()})
    try:
        driver.call("init", 0)
        count = driver.get("device_count")
    except DriverError as error:
        publish({"init_error": error.fact})
        raise
    contexts = [Context(driver, index, _describe(driver, index)) for index in range(count)]
    publish({"devices": [context.facts for context in contexts]})
    return contexts


def context_behind(device: str) -> Context:
    """Our view of a GPU that a framework in this process drives."""
    accelerator, _, index = device.partition(":")
    if accelerator not in DRIVERS:
        raise Skip(f"there are no native kernels for {accelerator}")
    if accelerator not in _BEHIND_A_FRAMEWORK:
        _BEHIND_A_FRAMEWORK[accelerator] = start(accelerator, lambda facts: None)
    return _BEHIND_A_FRAMEWORK[accelerator][int(index)]


def _describe(driver: Driver, index: int) -> NativeDevice:
    facts: dict[str, Any] = {"name": f"{driver.accelerator}:{index}"}
    try:
        device = driver.get("device", index)
        facts["model"] = driver.text("model", device)
        facts["arch"] = driver.arch(device)
        facts["memory"] = driver.get("total_memory", device)
        facts["multiprocessors"] = driver.attribute("multiprocessors", device)
    except DriverError as error:
        facts["error"] = error.fact
        return cast(NativeDevice, facts)
    with suppress(DriverError):
        facts["pci"] = driver.text("pci", device).lower()
    with suppress(DriverError):
        facts["uuid"] = driver.uuid(device)
    for key, convert in OPTIONAL_ATTRIBUTES.items():
        with suppress(DriverError):
            facts[key] = convert(driver.attribute(key, device))
    return cast(NativeDevice, facts)

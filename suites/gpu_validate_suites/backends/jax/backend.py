"""The devices that JAX reaches, and its ways of moving arrays between them."""

from __future__ import annotations

import io
import itertools
import logging
from typing import TYPE_CHECKING, Any, Mapping, Sequence

import jax
import numpy

from gpu_validate_suites.backends.arrays import DTYPES, Array
from gpu_validate_suites.backends.base import Tensor
from gpu_validate_suites.backends.capabilities import (
    Collectives,
    Copies,
    GpuLibraries,
    Outcome,
    Plugins,
    Scatters,
)
from gpu_validate_suites.backends.jax import settings
from gpu_validate_suites.backends.jax.build import GpuSupport, cudnn_version, gpu_support
from gpu_validate_suites.backends.jax.device import JaxDevice
from gpu_validate_suites.contract.facts.backends import FrameworkFacts, GpuFacts
from gpu_validate_suites.contract.messages import Publish
from gpu_validate_suites.contract.outcomes import Mismatch, Skip

if TYPE_CHECKING:
    from gpu_validate_suites.probes.libraries.dlopen import Opener


def load(accelerator: str | None, publish: Publish[FrameworkFacts]) -> JaxBackend:
    support, choices = gpu_support(), settings.chosen()
    vendor = support.vendor if support and accelerator in ("gpu", support.vendor) else None
    if accelerator == "cpu":
        settings.expect_default(choices, "cpu")
    settings.prepare(on_gpus=bool(vendor))
    places = _default_gpus(publish) if vendor else []
    gpus = [_describe(f"{vendor}:{index}", place) for index, place in enumerate(places)]
    backend = JaxBackend(list(zip(gpus, places)), choices)
    publish({"devices": gpus})
    return backend


def _default_gpus(publish: Publish[FrameworkFacts]) -> list[Any]:
    """The GPUs that a job gets without asking for any. JAX only logs why it has fallen back to the CPU."""
    log = io.StringIO()
    handler, logger = logging.StreamHandler(log), logging.getLogger("jax")
    logger.addHandler(handler)
    try:
        gpus = [place for place in jax.local_devices() if place.platform != "cpu"]
    except RuntimeError as error:
        log.write(str(error))
        settings.stay_on_cpu()
        gpus = []
    finally:
        logger.removeHandler(handler)
    if not gpus:
        said = [line for line in log.getvalue().splitlines() if not line.startswith((" ", "Traceback"))]
        publish({"why_no_devices": "\n".join(reversed(list(filter(None, said))))})  # the last is the reason
    return gpus


def _describe(name: str, place: Any) -> GpuFacts:
    capability = str(getattr(place, "compute_capability", ""))  # 9.0, or gfx942
    arch = f"sm_{capability.replace('.', '')}" if capability[:1].isdigit() else capability.partition(":")[0]
    return {"name": name, "model": place.device_kind, "arch": arch or None, "memory": None}


class JaxBackend(Scatters, Collectives, GpuLibraries, Plugins):
    name = "jax"
    host: JaxDevice
    accelerators: Sequence[JaxDevice]

    def __init__(self, gpus: Sequence[tuple[GpuFacts, Any]], choices: dict[str, str]) -> None:
        self.host = JaxDevice(self, "cpu", jax.devices("cpu")[0], None)
        self.accelerators = [JaxDevice(self, gpu["name"], place, gpu["arch"]) for gpu, place in gpus]
        self._names = {device.place: device.name for device in [self.host, *self.accelerators]}
        self._choices = choices

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def download(self, tensor: Tensor) -> Array:
        dtype = DTYPES.get(tensor.dtype.name)
        if dtype is None:
            raise Mismatch(f"got an array of {tensor.dtype.name}, wanted a floating-point one")
        return Array(dtype, tuple(tensor.shape), numpy.asarray(tensor).tobytes())

    def place_of(self, tensor: Tensor) -> str:
        return " and ".join(self._names.get(place) or str(place) for place in tensor.devices())

    def host_address(self, tensor: Tensor) -> int:
        return int(tensor.unsafe_buffer_pointer())

    def split(self, tensor: Tensor, devices: Sequence[Copies], rows: Sequence[int]) -> Sequence[Tensor]:
        cuts = list(itertools.accumulate(rows))[:-1]
        parts = jax.jit(lambda whole: jax.numpy.split(whole, cuts))(tensor)
        return [device.receive(part) for device, part in zip(devices, parts)]

    def gather(self, parts: Sequence[Tensor]) -> Tensor:
        return jax.numpy.concatenate([self.host.receive(part) for part in parts])

    def collectives(self, devices: tuple[str, ...]) -> Sequence[Mapping[str, Outcome]]:
        from gpu_validate_suites.backends.jax.ranks import run_once

        places = ([device.place for device in self.accelerators] or jax.devices("cpu"))[: len(devices)]
        if len(places) < len(devices):
            raise Skip("jax has reached no GPU, and has only one device on the host")
        return run_once(devices, tuple(places))

    def expect_gpu_chosen(self) -> None:
        settings.expect_default(self._choices, _support().vendor)

    def expect_plugin(self) -> None:
        from gpu_validate_suites.backends.jax import plugin

        plugin.expect_loadable(_support())

    def expect_accepted_versions(self) -> None:
        from gpu_validate_suites.backends.jax import plugin

        plugin.expect_accepted_versions(_support())

    def open_libraries(self, opener: Opener) -> FrameworkFacts:
        from gpu_validate_suites.backends.jax import plugin

        return plugin.open_all(_support(), opener)

    def cudnn_required(self) -> str | None:
        return cudnn_version()


def _support() -> GpuSupport:
    support = gpu_support()
    if not support:
        raise Skip("this is a CPU build")
    return support

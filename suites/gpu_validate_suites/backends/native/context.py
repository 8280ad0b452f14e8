"""One GPU, driven through one stream: its memory, its kernels and its clock."""

from __future__ import annotations

import ctypes
import threading
import weakref
from contextlib import ExitStack
from typing import Any, Callable, Container

from gpu_validate_suites.backends.native.buffers import POISON, Buffer, HostBuffer, common_size
from gpu_validate_suites.backends.native.drivers import Driver
from gpu_validate_suites.backends.native.kernels import BLOCK, COMMON, module_of
from gpu_validate_suites.contract.facts.backends import NativeDevice
from gpu_validate_suites.contract.outcomes import DriverError
from gpu_validate_suites.probes.machine import pci

EVENT_RESOLUTION = 0.0005  # milliseconds


class Context:
    """One GPU. It opens on first use, so a bad one fails only its own checks. Any thread may call it."""

    def __init__(self, driver: Driver, index: int, facts: NativeDevice) -> None:
        self.driver = driver
        self.index = index
        self.facts = facts
        self.name = facts["name"]
        self.has_listed_job = False  # the monitor saw another process on this GPU
        self._lock = threading.RLock()
        self._resources = ExitStack()
        self._handle: int | None = None
        self._stream: int | None = None
        self._modules: dict[str, int] = {}
        self._kernels: dict[str, tuple[int, int]] = {}  # the function, and the blocks that fill the chip
        self._peers: dict[int, bool] = {}
        # By address: how to free it, and when.
        self._allocations: dict[int, tuple[str, weakref.ref[Buffer]]] = {}
        self._faulted = False

    @property
    def device(self) -> int:
        return int(self.driver.get("device", self.index))

    @property
    def handle(self) -> int:
        with self._lock:
            if self._handle is None:
                if "error" in self.facts:
                    raise DriverError(**self.facts["error"])
                self._handle = self.driver.retain(self.device)
                self._resources.callback(self.driver.release, self.device)
            return self._handle

    @property
    def stream(self) -> int:
        with self._lock:
            if self._stream is None:
                self._stream = self.get("create_stream", self.driver.constants["non_blocking"])
                self._resources.callback(self.call, "destroy_stream", self._stream)
            return self._stream

    def note_jobs(self, busy_gpus: Container[str]) -> None:
        """Take note if this GPU is among those, by PCI address, that have another job on them."""
        self.has_listed_job = "pci" in self.facts and pci.parent(self.facts["pci"]) in busy_gpus

    def call(self, operation: str, *arguments: object) -> None:
        self._as_current(self.driver.call, operation, *arguments)

    def get(self, operation: str, *arguments: object) -> Any:
        return self._as_current(self.driver.get, operation, *arguments)

    def _as_current(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            self.driver.call("activate", self.handle)  # the current device is per thread
            return function(*arguments)
        except DriverError:
            self._faulted = True
            raise

    def wait(self) -> None:
        """Finish all queued work, and free what only that work still needed."""
        with self._lock:
            unused = [address for address, (_, buffer) in self._allocations.items() if buffer() is None]
            self.call("wait", self.stream)
            for address in unused:
                self.call(self._allocations.pop(address)[0], address)

    def close(self) -> None:
        """Give everything back. After a fault the driver refuses to, and the fault is not reported twice."""
        with self._lock:
            reported = self._faulted
            for address, (free, _) in self._allocations.items():
                self._resources.callback(self.call, free, address)
            if self._stream is not None:
                self._resources.callback(self.call, "wait", self._stream)
            try:
                self._resources.close()
            except DriverError:
                if not reported:
                    raise
            finally:
                self._handle = self._stream = None
                for cache in (self._allocations, self._modules, self._kernels, self._peers):
                    cache.clear()

    # Memory

    @property
    def allocated(self) -> int:
        """The bytes of device memory that our live buffers hold."""
        with self._lock:
            buffers = [buffer() for free, buffer in self._allocations.values() if free == "free"]
        return sum(buffer.size for buffer in buffers if buffer)

    def free_memory(self) -> int:
        self.wait()
        return int(self.get("memory_info", ctypes.byref(ctypes.c_size_t())))

    def allocate(self, size: int, fill: int | None = POISON) -> Buffer:
        """New memory, overwritten with `fill` unless that is None: it may hold an earlier right answer."""
        try:
            address = self.get("allocate", max(size, 1))
        except DriverError as error:
            if error.code != self.driver.constants["out_of_memory"]:
                raise
            self.wait()
            address = self.get("allocate", max(size, 1))
        buffer = self._track(Buffer(address, size), "free")
        if fill is not None:
            self.set_bytes(buffer, fill)
        return buffer

    def allocate_pinned(self, size: int) -> Buffer:
        buffer = self._track(Buffer(self.get("allocate_pinned", max(size, 1), 0), size), "free_pinned")
        ctypes.memset(buffer.address, POISON, size)
        return buffer

    def _track(self, buffer: Buffer, free: str) -> Buffer:
        with self._lock:
            self._allocations[buffer.address] = (free, weakref.ref(buffer))
        return buffer

    def owner_of(self, address: int) -> int:
        """The index of the device that the driver says holds `address`."""
        index = ctypes.c_int(-1)
        self.call("pointer_attribute", ctypes.byref(index), self.driver.constants["pointer_device"], address)
        return index.value

    # Copies. They are queued, except for `read`.

    def set_bytes(self, buffer: Buffer, byte: int) -> None:
        if buffer.size:
            self.call("set_bytes", buffer.address, byte, buffer.size, self.stream)

    def copy_in(self, destination: Buffer, host: Buffer) -> None:
        self._copy("copy_in", destination, host)

    def copy_out(self, host: Buffer, source: Buffer) -> None:
        self._copy("copy_out", host, source)

    def copy_within(self, destination: Buffer, source: Buffer) -> None:
        self._copy("copy_within", destination, source)

    def _copy(self, operation: str, destination: Buffer, source: Buffer) -> None:
        if common_size(destination, source):
            self.call(operation, destination.address, source.address, source.size, self.stream)

    def copy_to_peer(self, peer: Context, destination: Buffer, source: Buffer) -> None:
        """Queue a copy on this stream. Wait for the peer before it, and for this GPU after."""
        self.reach(peer)
        if common_size(destination, source):
            places = (destination.address, peer.handle, source.address, self.handle)
            self.call("copy_peer", *places, source.size, self.stream)

    def reach(self, peer: Context) -> bool:
        """Open the direct path to a peer, if there is one. Without it the driver copies through the host."""
        handle = peer.handle
        if peer.index not in self._peers:
            direct = bool(self.driver.get("can_reach_peer", self.device, peer.device))
            try:
                if direct:
                    self.call("reach_peer", handle, 0)
            except DriverError as error:
                known = self.driver.constants
                direct = error.code == known["peer_already_reached"]
                if not direct and error.code not in (known["peer_unsupported"], known.get("too_many_peers")):
                    raise
            self._peers[peer.index] = direct
        return self._peers[peer.index]

    def read(self, source: Buffer) -> bytes:
        host = HostBuffer(bytes([POISON]) * source.size)
        self.copy_out(host, source)
        self.wait()
        return host.content()

    # Kernels

    def launch(self, kernel: str, threads: int, *arguments: int) -> int:
        """Queue a kernel on as many of `threads` as the chip runs at once. Returns the number of blocks."""
        function, resident = self._kernel(kernel)
        blocks = max(1, min(resident, -(-threads // BLOCK)))
        packed = (ctypes.c_uint64 * len(arguments))(*arguments)
        size = ctypes.c_size_t(ctypes.sizeof(packed))
        marks = self.driver.constants
        extra = (ctypes.c_void_p * 5)(
            marks["arguments"],
            ctypes.addressof(packed),
            marks["arguments_size"],
            ctypes.addressof(size),
            marks["arguments_end"],
        )
        self.call("launch", function, blocks, 1, 1, BLOCK, 1, 1, 0, self.stream, None, extra)
        return blocks

    def resident_threads(self, kernel: str) -> int:
        """How many threads of this kernel the chip runs at once."""
        return self._kernel(kernel)[1] * BLOCK

    def load_kernels(self, module: str = COMMON) -> int:
        with self._lock:
            if module not in self._modules:
                self.wait()  # a device that cannot be opened should say so, before any compiler runs
                self._modules[module] = self.get("load_module", self.driver.code(module, self.facts["arch"]))
                self._resources.callback(self.call, "unload_module", self._modules[module])
            return self._modules[module]

    def _kernel(self, name: str) -> tuple[int, int]:
        with self._lock:
            if name not in self._kernels:
                function = self.get("function", self.load_kernels(module_of(name)), name.encode())
                each = max(1, self.get("occupancy", function, BLOCK, 0))
                self._kernels[name] = (function, each * self.facts["multiprocessors"])
            return self._kernels[name]

    def time(
        self, work: Callable[[], object], repeats: int, meanwhile: Callable[[], object] = lambda: None
    ) -> list[float]:
        """Queue `work` back to back. Returns the seconds that each took, by the device's own clock."""
        with ExitStack() as cleanup:
            events = []
            for _ in range(repeats + 1):
                events.append(self.get("create_event", 0))
                cleanup.callback(self.call, "destroy_event", events[-1])
            self.call("record_event", events[0], self.stream)
            for event in events[1:]:
                work()
                self.call("record_event", event, self.stream)
            meanwhile()
            self.wait()
            spans = [self.get("milliseconds", *pair) for pair in zip(events, events[1:])]
        return [max(span, EVENT_RESOLUTION) / 1000 for span in spans]

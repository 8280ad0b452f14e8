"""The few things that CUDA and HIP do differently, beyond the names in their tables."""

from __future__ import annotations

import ctypes
import threading
import uuid
from abc import ABC, abstractmethod
from typing import Literal

from gpu_validate_suites.backends.native import hiprtc, kernels, libraries, tables
from gpu_validate_suites.backends.native.binding import Binding
from gpu_validate_suites.contract.drivers import Vendor
from gpu_validate_suites.contract.facts.backends import NativeFacts
from gpu_validate_suites.contract.messages import Publish
from gpu_validate_suites.contract.outcomes import Failed


class Driver(Binding, ABC):
    accelerator: Vendor
    vendor: Literal["nvidia", "amd"]
    path: str

    def text(self, operation: str, device: int) -> str:
        answer = ctypes.create_string_buffer(256)
        self.call(operation, answer, len(answer) - 1, device)
        return answer.value.decode(errors="replace")

    def attribute(self, key: str, device: int) -> int:
        return int(self.get("attribute", self.table.attributes[key][1], device))

    def _uuid_bytes(self, device: int) -> bytes:
        answer = ctypes.create_string_buffer(16)
        self.call("uuid", answer, device)
        return answer.raw

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def arch(self, device: int) -> str: ...

    @abstractmethod
    def uuid(self, device: int) -> str: ...

    @abstractmethod
    def code(self, module: str, arch: str) -> bytes:
        """A module of kernels, in a form that this driver loads."""

    @abstractmethod
    def retain(self, device: int) -> int:
        """The handle by which `activate` and the peer calls know a device."""

    @abstractmethod
    def release(self, device: int) -> None: ...


class Cuda(Driver):
    accelerator = "cuda"
    vendor = "nvidia"

    def __init__(self, publish: Publish[NativeFacts]) -> None:
        library, self.path = libraries.open_first(libraries.cuda_candidates(), "cuInit")
        super().__init__(library, tables.CUDA)

    def version(self) -> str:
        number = self.get("version")
        return f"{number // 1000}.{number % 1000 // 10}"

    def arch(self, device: int) -> str:
        return f"sm_{self.attribute('major', device)}{self.attribute('minor', device)}"

    def uuid(self, device: int) -> str:
        kind = "MIG" if " MIG " in self.text("model", device) else "GPU"
        return f"{kind}-{uuid.UUID(bytes=self._uuid_bytes(device))}"

    def code(self, module: str, arch: str) -> bytes:
        return kernels.ptx(module)

    def retain(self, device: int) -> int:
        return int(self.get("retain_context", device))  # the primary context, which frameworks use too

    def release(self, device: int) -> None:
        self.call("release_context", device)

    def _error_name(self, code: int) -> str | None:
        name = ctypes.c_char_p()
        unknown = self._function("error_name")(code, ctypes.byref(name))
        return None if unknown or not name.value else name.value.decode(errors="replace")


class Hip(Driver):
    accelerator = "rocm"
    vendor = "amd"

    def __init__(self, publish: Publish[NativeFacts]) -> None:
        library, self.path = libraries.open_first(libraries.hip_candidates(), "hipInit")
        super().__init__(library, tables.HIP)
        self._publish = publish
        self._compiling = threading.Lock()
        self._compiled: dict[tuple[str, str], bytes | Failed] = {}

    def version(self) -> str:
        number = self.get("version")
        return f"{number // 10_000_000}.{number // 100_000 % 100}"

    def arch(self, device: int) -> str:
        operation = "properties" if self.has("properties") else "properties_before_6"
        properties = ctypes.create_string_buffer(tables.HIP_PROPERTIES_ROOM)
        self.call(operation, properties, device)
        target = properties.raw[tables.HIP_ARCH_OFFSETS[operation] :].partition(b"\0")[0]
        return target.decode(errors="replace").partition(":")[0]  # gfx90a:sramecc+:xnack-

    def uuid(self, device: int) -> str:
        digits = self._uuid_bytes(device).rstrip(b"\0")  # 16 hex digits, as text
        return f"GPU-{digits.decode(errors='replace')}"

    def code(self, module: str, arch: str) -> bytes:
        key = (module, arch)
        with self._compiling:
            if key not in self._compiled:
                try:
                    self._compiled[key] = hiprtc.Compiler(self.path).compile(module, arch)
                except Failed as error:
                    self._compiled[key] = hiprtc.CompileError(f"hiprtc: {error}", arch=arch)
                    self._publish({"compiler_error": str(error)})
        code = self._compiled[key]
        if isinstance(code, Failed):
            raise code.with_traceback(None)
        return code

    def retain(self, device: int) -> int:
        return device

    def release(self, device: int) -> None:
        """HIP has no context to give back."""

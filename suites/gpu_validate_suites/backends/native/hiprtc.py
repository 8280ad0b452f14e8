"""Compile the kernels for an AMD GPU, with the target's own hiprtc."""

from __future__ import annotations

import ctypes

from gpu_validate_suites.backends.native import kernels, libraries, tables
from gpu_validate_suites.backends.native.binding import Binding
from gpu_validate_suites.contract.outcomes import DriverError, Failed


class CompileError(Failed):
    kind = "compiler"


class Compiler(Binding):
    def __init__(self, runtime: str) -> None:
        """Load the hiprtc that belongs to the HIP runtime at this path."""
        library, _ = libraries.open_first(libraries.hiprtc_candidates(runtime), "hiprtcCreateProgram")
        super().__init__(library, tables.HIPRTC)

    def compile(self, module: str, arch: str) -> bytes:
        """A code object. Some releases end the process when they do not know `arch`."""
        program = ctypes.c_void_p(
            self.get("create", kernels.source(module), f"{module}.cu".encode(), 0, None, None)
        )
        options = [f"--offload-arch={arch}".encode(), b"-O3"]
        try:
            self.call("compile", program, len(options), (ctypes.c_char_p * len(options))(*options))
            return self._output("code", program)
        except DriverError as error:
            log = self._output("log", program).rstrip(b"\0\n").decode(errors="replace")
            raise CompileError(f"{error} for {arch}: {log[:2000]}", arch=arch) from None
        finally:
            self.call("destroy", ctypes.byref(program))

    def _output(self, what: str, program: ctypes.c_void_p) -> bytes:
        size = ctypes.c_size_t()
        self.call(f"{what}_size", program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value + 1)
        if size.value:
            self.call(what, program, content)
        return content.raw[: size.value]

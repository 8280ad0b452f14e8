"""Call a C library through its table, and turn every error code into an exception."""

from __future__ import annotations

import ctypes
from typing import Any

from gpu_validate_suites.backends.native.tables import Table
from gpu_validate_suites.contract.outcomes import DriverError


class Binding:
    """A C library. Symbols are looked up on first use, since a stub may have few of them."""

    def __init__(self, library: ctypes.CDLL, table: Table) -> None:
        self.library = library
        self.table = table
        self.constants = {key: value for key, (_, value) in table.constants.items()}
        self._functions: dict[str, Any] = {}

    def has(self, operation: str) -> bool:
        return hasattr(self.library, self.table.functions[operation][0])

    def call(self, operation: str, *arguments: object) -> None:
        if code := self._function(operation)(*arguments):
            name = self._error_name(code) if self.has("error_name") else None
            raise DriverError(self.table.functions[operation][0], code, name or "an error")

    def get(self, operation: str, *arguments: object) -> Any:
        """Call a function that answers through its first argument."""
        answer = self.table.functions[operation][1]._type_()
        self.call(operation, ctypes.byref(answer), *arguments)
        return answer.value

    def _error_name(self, code: int) -> str | None:
        function = self._function("error_name")
        function.restype = ctypes.c_char_p
        return (function(code) or b"").decode(errors="replace")

    def _function(self, operation: str) -> Any:
        if operation not in self._functions:
            symbol, *types = self.table.functions[operation]
            if not self.has(operation):
                raise DriverError(symbol, self.constants["not_found"], "no such symbol")
            function = self.library[symbol]
            function.argtypes = types
            self._functions[operation] = function
        return self._functions[operation]

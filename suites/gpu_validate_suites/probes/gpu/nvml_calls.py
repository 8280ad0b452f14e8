"""Calls into NVML, with its errors as `DriverError`."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Iterator

from gpu_validate_suites.contract.drivers import NVML_LACKS, NvmlCode
from gpu_validate_suites.contract.outcomes import DriverError

Handle = Any

_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")  # of a field's value, by its type


def call(name: str, *arguments: object) -> Any:
    import pynvml

    try:
        return _from_the_binding(f"nvml{name}")(*arguments)
    except pynvml.NVMLError as error:
        raise failure(name, error.value) from None
    except UnicodeDecodeError:  # under WSL, driver 555 has no name to give, and gives random bytes
        raise failure(name, NvmlCode.NOT_SUPPORTED) from None


@contextmanager
def if_offered(*also: int) -> Iterator[None]:
    """Pass over what the GPU or its driver does not have, and over these codes. Any other error is raised."""
    try:
        yield
    except DriverError as error:
        if error.code not in (*NVML_LACKS, *also):
            raise


def failure(name: str, code: int) -> DriverError:
    return DriverError(f"nvml{name}", int(code), constant("NVML_ERROR_", code))


def constant(prefix: str, value: int) -> str:
    import pynvml

    names = (name for name, each in vars(pynvml).items() if name.startswith(prefix) and each == value)
    return next(names, f"{prefix}UNKNOWN")


def field(handle: Handle, number: int, link: int = 0) -> int:
    """One of the NVML_FI_DEV_ values. Each comes with a code of its own."""
    (answer,) = call("DeviceGetFieldValues", handle, [(number, link)])
    if answer.nvmlReturn:
        raise failure("DeviceGetFieldValues", answer.nvmlReturn)
    return int(getattr(answer.value, _MEMBERS[answer.valueType]))


def structure(name: str, handle: Handle, kind: str) -> Any:
    """The answer of a call that fills a structure of the caller's."""
    import ctypes

    answer = _from_the_binding(kind)()
    call(name, handle, ctypes.byref(answer))
    return answer


def _from_the_binding(name: str) -> Any:
    import pynvml

    if not hasattr(pynvml, name):
        raise DriverError(name, NvmlCode.FUNCTION_NOT_FOUND.value, "NVML_ERROR_FUNCTION_NOT_FOUND")
    return getattr(pynvml, name)

"""The ctypes tables, as static assertions against the vendors' own headers."""

import ctypes
import subprocess

import pynvml
import pytest

from gpu_validate_suites.backends.native import tables
from gpu_validate_suites.contract.drivers import Code, NvmlCode
from gpu_validate_suites.contract.facts import monitor
from gpu_validate_suites.probes.gpu import nvlink, nvml_readers
from tests.sim import build
from tests.support import tiers

pytestmark = pytest.mark.tier("toolchains")

# All that ctypes knows of a type: its size, whether it is a float, and the size of what it points to.
PRELUDE = """
#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#define TEXT(name) #name
#define EXPANDED(name) TEXT(name)
template <class T> constexpr size_t pointee() {
    if constexpr (std::is_pointer_v<T>) return sizeof(std::remove_pointer_t<T>); else return 0;
}
template <class T> constexpr bool is_float = std::is_floating_point_v<std::remove_pointer_t<T>>;
template <class F> struct Signature;
template <class R, class... A> struct Signature<R(A...)> {
    using Result = R;
    static constexpr size_t count = sizeof...(A);
    template <size_t I> using At = std::tuple_element_t<I, std::tuple<A...>>;
};
"""

# Later headers point this name at a second version. Every driver still has the first, with the same types.
SUPERSEDED = {"cuEventElapsedTime"}


def assertions(table, skip=()):
    for operation, (symbol, *types) in table.functions.items():
        if operation in skip:
            continue
        if symbol not in SUPERSEDED:
            yield f'static_assert(EXPANDED({symbol}) == std::string_view("{symbol}"));'
        signature = f"Signature<decltype({symbol})>"
        yield f"static_assert({signature}::count == {len(types)});"
        returns_text = operation == "error_name" and symbol.startswith("hip")
        yield f"static_assert(sizeof({signature}::Result) == {8 if returns_text else 4});"
        for position, kind in enumerate(types):
            argument = f"{signature}::At<{position}>"
            target = kind._type_ if issubclass(kind, ctypes._Pointer) else None
            yield f"static_assert(sizeof({argument}) == {ctypes.sizeof(kind)});"
            yield f"static_assert(is_float<{argument}> == {int(target is ctypes.c_float)});"
            if target:
                yield f"static_assert(pointee<{argument}>() == {ctypes.sizeof(target)});"
    for name, value in [*table.attributes.values(), *table.constants.values()]:
        if "LAUNCH_PARAM" in name:  # casts to pointers, which only the optimiser can compare
            yield f"void wrong_{name}();"
            yield f"void check_{name}() {{ if ((size_t){name} != {value}) wrong_{name}(); }}"
        else:
            yield f"static_assert({name} == {value});"


def complaints(folder, header, lines):
    source = "\n".join(
        ["#define __HIP_DISABLE_CPP_FUNCTIONS__", f"#include <{header}>", PRELUDE, *lines, "int main() {}"]
    )
    command = [
        "g++",
        "-std=c++17",
        "-O1",
        "-w",
        "-D__HIP_PLATFORM_AMD__",
        f"-I{folder}",
        "-xc++",
        "-",
        "-o/dev/null",
    ]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


@pytest.mark.parametrize("headers", [build.CUDA_11_HEADERS, build.CUDA_13 / "include"], ids=["11.7", "13.0"])
def test_cuda(headers):
    assert complaints(headers, "cuda.h", assertions(tables.CUDA)) == ""


@pytest.mark.parametrize(
    "mistake",
    [
        {"functions": {"allocate": ("cuMemAlloc", *tables.CUDA.functions["allocate"][1:])}},
        {"functions": {"allocate": ("cuMemAlloc_v2", ctypes.POINTER(ctypes.c_uint), ctypes.c_size_t)}},
        {"functions": {"free": ("cuMemFree_v2", ctypes.c_int)}},
        {"constants": {"arguments_end": ("CU_LAUNCH_PARAM_END", 3)}},
    ],
    ids=["missing _v2", "narrow answer", "narrow argument", "wrong constant"],
)
def test_a_mistake_in_a_table_is_noticed(mistake):
    table = tables.Table({}, {}, {})._replace(**mistake)
    assert complaints(build.CUDA_11_HEADERS, "cuda.h", assertions(table))


def _hip_complaints(folder):
    since_6 = "R0600" in (folder / "hip/hip_runtime_api.h").read_text()
    mine, other = ("properties", "properties_before_6")[:: 1 if since_6 else -1]
    layout = [
        f"static_assert(offsetof(hipDeviceProp_t, gcnArchName) == {tables.HIP_ARCH_OFFSETS[mine]});",
        f"static_assert(sizeof(hipDeviceProp_t) <= {tables.HIP_PROPERTIES_ROOM} && sizeof(hipUUID) == 16);",
    ]
    return complaints(folder, "hip/hip_runtime_api.h", [*assertions(tables.HIP, skip=[other]), *layout])


def test_hip():
    assert _hip_complaints(build.HIP_HEADERS) == ""


@pytest.mark.tier("cuda-wheels")
def test_current_hip():
    """Triton, which comes with CUDA torch, carries the headers of a recent ROCm."""
    (folder,) = tiers.CUDA_ENV.glob("lib/*/site-packages/triton/backends/amd/include")
    assert _hip_complaints(folder) == ""


def test_hiprtc():
    assert complaints(build.HIP_HEADERS, "hip/hiprtc.h", assertions(tables.HIPRTC)) == ""


def test_the_drivers_codes():
    lines = [f"static_assert(CUDA_ERROR_{code.name} == {code.value});" for code in Code]
    lines = [
        line.replace("INSUFFICIENT_DRIVER", "STUB_LIBRARY + 1") for line in lines
    ]  # only cudart names it
    assert complaints(build.CUDA_13 / "include", "cuda.h", lines) == ""


def test_nvml_constants():
    assert [getattr(pynvml, f"NVML_ERROR_{code.name}") for code in NvmlCode] == list(NvmlCode)
    thermal = "nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown"
    values = {
        "NVML_MEMORY_ERROR_TYPE_CORRECTED": nvml_readers.ECC_CORRECTED,
        "NVML_MEMORY_ERROR_TYPE_UNCORRECTED": nvml_readers.ECC_UNCORRECTED,
        "NVML_VOLATILE_ECC": nvml_readers.ECC_VOLATILE,
        "NVML_PAGE_RETIREMENT_CAUSE_COUNT": len(nvml_readers.RETIREMENT_CAUSES),
        "NVML_TEMPERATURE_GPU": nvml_readers.CORE_SENSOR,
        "NVML_TEMPERATURE_THRESHOLD_SLOWDOWN": nvml_readers.SLOWDOWN_THRESHOLD,
        "NVML_CLOCK_SM": nvml_readers.SM_CLOCK,
        "nvmlClocksThrottleReasonHwPowerBrakeSlowdown": monitor.POWER_BRAKE,
        "NVML_AGGREGATE_ECC": nvml_readers.ECC_AGGREGATE,
        "NVML_TEMPERATURE_THRESHOLD_MEM_MAX": nvml_readers.MEMORY_THRESHOLD,
        "NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH": nvml_readers.PASS_THROUGH,
        "NVML_FI_DEV_MEMORY_TEMP": nvml_readers.MEMORY_TEMPERATURE,
        "NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT": nvml_readers.SLOWDOWN_MARGIN,
        "NVML_FI_DEV_GET_GPU_RECOVERY_ACTION": nvml_readers.RECOVERY_ACTION,
        "NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT": nvlink.SWITCH_LINKS,
        "NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS": nvlink.RECOVERY_EVENTS,
        "NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS": nvlink.EFFECTIVE_ERRORS,
        "NVML_NVLINK_ERROR_DL_REPLAY": nvlink.REPLAYS,
        "NVML_NVLINK_ERROR_DL_RECOVERY": nvlink.RECOVERIES,
        "NVML_NVLINK_ERROR_DL_CRC_FLIT": nvlink.FLIT_CRC,
        "NVML_NVLINK_ERROR_DL_CRC_DATA": nvlink.DATA_CRC,
        "NVML_GPU_FABRIC_STATE_COMPLETED": monitor.FABRIC_COMPLETED,
        "nvmlClocksThrottleReasonHwSlowdown": monitor.HARDWARE_SLOWDOWN,
        f"({thermal})": monitor.THERMAL_SLOWDOWN,
    }
    lines = [f"static_assert({name} == {value});" for name, value in values.items()]
    assert complaints(build.CUDA_13 / "include", "nvml.h", lines) == ""


@pytest.mark.parametrize(
    ("table", "library"),
    [(tables.HIP, "libamdhip64.so"), (tables.HIPRTC, "libhiprtc.so")],
    ids=["hip", "hiprtc"],
)
def test_the_real_libraries_export_every_symbol(table, library):
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", build.HIP_RUNTIME.with_name(library)], text=True
    )
    exported = {line.split()[-1].partition("@")[0] for line in listing.splitlines()}
    assert {symbol for symbol, *_ in table.functions.values()} <= exported

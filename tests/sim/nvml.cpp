// libnvidia-ml.so.1. The real header declares each function. It has no call that changes a setting.
#include <dlfcn.h>
#include <nvml.h>

#include <atomic>

#include "machine.h"

using namespace sim;

namespace {

// A handle is the card's slot plus one, and for a MIG instance, 256 times its number plus one on top.
Card card_of(nvmlDevice_t handle) { return {int(uintptr_t(handle) % 256) - 1}; }
int instance_of(nvmlDevice_t handle) { return int(uintptr_t(handle) / 256) - 1; }

std::atomic<int> users;
std::atomic<unsigned> polls[256];

std::vector<Card> listed() { return cards_without("hidden_from_nvml"); }

int refusal(const Card& card, const std::string& reading) {
    if (!users) return NVML_ERROR_UNINITIALIZED;
    return card.number("nvml_errors." + reading) ?: card.number("nvml_errors.all");
}

int handle_of(const Card& card, nvmlDevice_t* handle) {
    return card.number("nvml_errors.handle") ?: put(uintptr_t(card.slot + 1), handle);
}

// An idle link drops to the first generation.
int link_generation(const Card& card) {
    void* cuda = dlopen(getenv("GPU_SIM_LIBCUDA") ?: "libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    const auto busy = cuda ? reinterpret_cast<bool (*)(int)>(dlsym(cuda, "sim_busy")) : nullptr;
    return busy && busy(card.slot) ? card.number("link_gen") : 1;
}

// Each poll takes the next of the listed values, round and round.
unsigned long long clock_reasons(const Card& card) {
    const auto values = split(card.text("clock_reasons"), ',');
    return std::stoull(values[polls[card.slot]++ % values.size()]);
}

// Each is "pid:name:memory".
std::vector<std::string> processes(const Card& card) { return split(card.text("processes"), ','); }

}  // namespace

#define API(name, parameters, ...) \
    nvmlReturn_t name parameters { return nvmlReturn_t([&]() -> int { __VA_ARGS__; }()); }
#define UNPACK(...) __VA_ARGS__
// A reading of one card, which `nvml_errors` can refuse by its key.
#define READING(name, key, parameters, ...)                                                  \
    API(name, (nvmlDevice_t handle, UNPACK parameters), const Card card = card_of(handle);   \
        if (const int code = refusal(card, key)) return code; __VA_ARGS__)
#define NUMBER(name, key, Type) READING(name, key, (Type * out), return put(int(card.number(key)), out))

const char* nvmlErrorString(nvmlReturn_t) { return "Simulated Error"; }

API(nvmlInitWithFlags, (unsigned), return number("nvml_init_error") ?: (users++, 0))
API(nvmlShutdown, (), return users ? (users--, 0) : NVML_ERROR_UNINITIALIZED)
API(nvmlSystemGetDriverVersion, (char* out, unsigned room), return put(text("driver"), out, room))
API(nvmlDeviceGetCount, (unsigned* count), return put(listed().size(), count))
API(nvmlDeviceGetHandleByIndex, (unsigned index, nvmlDevice_t* handle),
    return index < listed().size() ? handle_of(listed()[index], handle) : NVML_ERROR_INVALID_ARGUMENT)
API(nvmlDeviceGetHandleByPciBusId, (const char* pci, nvmlDevice_t* handle),
    for (const Card& card : listed()) if (card.text("pci") == pci) return handle_of(card, handle);
    return NVML_ERROR_NOT_FOUND)
API(nvmlSystemGetProcessName, (unsigned pid, char* out, unsigned room),
    for (const Card& card : listed()) for (const auto& process : processes(card)) {
        const auto fields = split(process, ':');
        if (std::stoul(fields[0]) == pid && !fields[1].empty()) return put(fields[1], out, room);
    } return NVML_ERROR_NOT_FOUND)

READING(nvmlDeviceGetName, "model", (char* out, unsigned room), return put(card.text("model"), out, room))
READING(nvmlDeviceGetUUID, "uuid", (char* out, unsigned room),
        return put(instance_of(handle) < 0 ? card.text("uuid") : card.mig_uuid(instance_of(handle)), out, room))
READING(nvmlDeviceGetPciInfo, "pci", (nvmlPciInfo_t * out), *out = {};
        sscanf(card.text("pci").c_str(), "%x:%x:%x", &out->domain, &out->bus, &out->device);
        snprintf(out->busId, sizeof out->busId, NVML_DEVICE_PCI_BUS_ID_FMT, out->domain, out->bus, out->device);
        return 0)
READING(nvmlDeviceGetMemoryInfo, "memory", (nvmlMemory_t * out), out->total = card.number("memory");
        out->used = card.number("memory_used"); return put(out->total - out->used, &out->free))
NUMBER(nvmlDeviceGetBrand, "brand", nvmlBrandType_t)
NUMBER(nvmlDeviceGetComputeMode, "compute_mode", nvmlComputeMode_t)
NUMBER(nvmlDeviceGetDisplayActive, "display_active", nvmlEnableState_t)

READING(nvmlDeviceGetMigMode, "mig", (unsigned* now, unsigned* pending),
        return put(*now = card.has("mig_instances"), pending))
READING(nvmlDeviceGetMaxMigDeviceCount, "mig_instances", (unsigned* count), return put(7, count))
READING(nvmlDeviceGetMigDeviceHandleByIndex, "mig_instances", (unsigned index, nvmlDevice_t* out),
        return index < card.number("mig_instances") ? put(uintptr_t(handle) + 256 * (index + 1), out)
                                                    : NVML_ERROR_NOT_FOUND)

READING(nvmlDeviceGetTotalEccErrors, "ecc",
        (nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long* count),
        if (!card.number("ecc")) return NVML_ERROR_NOT_SUPPORTED;
        if (counter != NVML_VOLATILE_ECC) return put(1000, count);  // a long life's worth, which proves nothing
        return put(card.number(type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "ecc_corrected" : "ecc_uncorrected"), count))
READING(nvmlDeviceGetRemappedRows, "remapped_rows",
        (unsigned* corrected, unsigned* uncorrected, unsigned* pending, unsigned* failed),
        *corrected = 0; *uncorrected = card.number("remapped_rows"); *pending = card.number("remap_pending");
        return put(card.number("remap_failed"), failed))
READING(nvmlDeviceGetRetiredPages, "retired_pages",
        (nvmlPageRetirementCause_t cause, unsigned* count, unsigned long long*), const unsigned room = *count;
        *count = cause == NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR ? card.number("retired_pages") : 0;
        return room < *count ? NVML_ERROR_INSUFFICIENT_SIZE : 0)
READING(nvmlDeviceGetRetiredPagesPendingStatus, "retired_pages", (nvmlEnableState_t * out),
        return put(int(card.number("retirement_pending")), out))

READING(nvmlDeviceGetCurrentClocksEventReasons, "clock_reasons", (unsigned long long* out),
        return put(clock_reasons(card), out))
READING(nvmlDeviceGetClockInfo, "clock", (nvmlClockType_t, unsigned* out), return put(card.number("clock"), out))
READING(nvmlDeviceGetTemperature, "temperature", (nvmlTemperatureSensors_t, unsigned* out),
        return put(card.number("temperature"), out))
READING(nvmlDeviceGetTemperatureThreshold, "temperature_limit", (nvmlTemperatureThresholds_t which, unsigned* out),
        return put(card.number("temperature_limit") + (which == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN ? 0 : 3), out))
READING(nvmlDeviceGetPowerUsage, "power", (unsigned* out), return put(1000 * card.number("power"), out))
READING(nvmlDeviceGetEnforcedPowerLimit, "power_limit", (unsigned* out),
        return put(1000 * card.number("power_limit"), out))

READING(nvmlDeviceGetCurrPcieLinkGeneration, "link_gen", (unsigned* out), return put(link_generation(card), out))
NUMBER(nvmlDeviceGetMaxPcieLinkGeneration, "link_gen_max", unsigned)
NUMBER(nvmlDeviceGetCurrPcieLinkWidth, "link_width", unsigned)
NUMBER(nvmlDeviceGetMaxPcieLinkWidth, "link_width_max", unsigned)

READING(nvmlDeviceGetComputeRunningProcesses, "processes", (unsigned* count, nvmlProcessInfo_t* out),
        const unsigned room = *count; *count = processes(card).size();
        if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
        for (const auto& process : processes(card)) {
            const auto fields = split(process, ':');
            *out++ = {unsigned(std::stoul(fields[0])), std::stoull(fields[2]), 0, 0};
        } return 0)

// torch looks these up, by these names, before it says "out of memory".
#undef nvmlDeviceGetComputeRunningProcesses
extern "C" API(nvmlDeviceGetComputeRunningProcesses, (nvmlDevice_t, unsigned* count, void*), return put(0, count))
API(nvmlInit, (), return nvmlInitWithFlags(0))
API(nvmlSystemGetCudaDriverVersion_v2, (int* version), return put(number("api_version"), version))
API(nvmlDeviceGetNvLinkRemoteDeviceType, (nvmlDevice_t, unsigned, nvmlIntNvLinkDeviceType_t*),
    return NVML_ERROR_NOT_SUPPORTED)
API(nvmlDeviceGetNvLinkRemotePciInfo, (nvmlDevice_t, unsigned, nvmlPciInfo_t*), return NVML_ERROR_NOT_SUPPORTED)

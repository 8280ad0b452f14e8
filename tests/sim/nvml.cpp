// libnvidia-ml.so.1. The real header declares each function. It has no call that changes a setting.
#include <dlfcn.h>
#include <nvml.h>

#include <atomic>
#include <fstream>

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

// Counters that go up during a run are listed in the file that `counters` names, as "key value".
double counter(const Card& card, const std::string& key) {
    std::ifstream file(card.text("counters"));
    std::string name;
    for (double value; file >> name >> value;)
        if (name == key) return value;
    return card.number(key);
}

// NVLinks are described by one character each: 1 is active, 0 is down.
int link_state(const Card& card, unsigned link, int* active) {
    if (!card.has("nvlinks")) return NVML_ERROR_NOT_SUPPORTED;
    return link < card.text("nvlinks").size() ? put(card.text("nvlinks")[link] == '1', active)
                                              : NVML_ERROR_INVALID_ARGUMENT;
}

// From Ada on, limits are given as margins. From Blackwell on, links count their errors in other fields.
int capability(const Card& card) { return atoi(card.text("arch").substr(3).c_str()); }
constexpr int SLOWDOWN_MARGIN = -2;

int field_value(const Card& card, unsigned field, unsigned link, int* value) {
    const auto from = [&](const char* reading, bool supported, double number) {
        return refusal(card, reading) ?: supported ? put(number, value) : NVML_ERROR_NOT_SUPPORTED;
    };
    const bool blackwell_link = capability(card) >= 100 && link < card.text("nvlinks").size();
    switch (field) {
        case NVML_FI_DEV_MEMORY_TEMP:
            return from("memory_temperature", card.has("memory_temperature"), card.number("memory_temperature"));
        case NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT:
            return from("temperature_limit", capability(card) >= 89, SLOWDOWN_MARGIN);
        case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: return from("recovery_action", true, card.number("recovery_action"));
        case NVML_FI_DEV_RESET_STATUS: return from("reset_status", true, card.number("recovery_action") == 1);
        case NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT: return from("nvlinks", true, card.number("nvswitch"));
        case NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS:
            return from("nvlinks", blackwell_link, link ? 0 : counter(card, "link_recoveries"));
        case NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS:
            return from("nvlinks", blackwell_link, link ? 0 : counter(card, "link_corrected"));
        default: return NVML_ERROR_NOT_SUPPORTED;
    }
}

int text_of(const Card& card, const char* key, char* out, unsigned room) {
    return card.has(key) ? put(card.text(key), out, room) : NVML_ERROR_NOT_SUPPORTED;
}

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
READING(nvmlDeviceGetSerial, "serial", (char* out, unsigned room), return text_of(card, "serial", out, room))
READING(nvmlDeviceGetVbiosVersion, "vbios", (char* out, unsigned room), return text_of(card, "vbios", out, room))
READING(nvmlDeviceGetFieldValues, "fields", (int count, nvmlFieldValue_t* fields),
        for (auto* each = fields; each < fields + count; each++) {
            each->valueType = NVML_VALUE_TYPE_SIGNED_INT;
            each->nvmlReturn = nvmlReturn_t(field_value(card, each->fieldId, each->scopeId, &each->value.siVal));
        } return 0)
API(nvmlDeviceValidateInforom, (nvmlDevice_t handle), return refusal(card_of(handle), "inforom"))
NUMBER(nvmlDeviceGetVirtualizationMode, "passed_through", nvmlGpuVirtualizationMode_t)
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
        (nvmlMemoryErrorType_t type, nvmlEccCounterType_t kind, unsigned long long* count),
        if (const int code = refusal(card, "ecc_counts")) return code;
        if (!card.number("ecc")) return NVML_ERROR_NOT_SUPPORTED;
        if (kind != NVML_VOLATILE_ECC) return put(counter(card, "ecc_aggregate"), count);
        return put(card.number(type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "ecc_corrected" : "ecc_uncorrected"), count))
READING(nvmlDeviceGetEccMode, "ecc", (nvmlEnableState_t * now, nvmlEnableState_t* pending),
        return put(*now = nvmlEnableState_t(int(card.number("ecc"))), pending))
READING(nvmlDeviceGetSramEccErrorStatus, "sram", (nvmlEccSramErrorStatus_t * out),
        if (out->version != nvmlEccSramErrorStatus_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
        return card.number("ecc") ? put(card.number("sram_worn"), &out->bThresholdExceeded) : NVML_ERROR_NOT_SUPPORTED)
READING(nvmlDeviceGetRepairStatus, "repairs", (nvmlRepairStatus_t * out), out->bTpcRepairPending = 0;
        return put(card.number("repair_pending"), &out->bChannelRepairPending))
// Newer than the header. Its structure holds a version and the flag.
extern "C" READING(nvmlDeviceGetUnrepairableMemoryFlag_v1, "unrepairable", (unsigned* out),
                   return put(card.number("unrepairable"), &out[1]))
READING(nvmlDeviceGetRemappedRows, "remapped_rows",
        (unsigned* corrected, unsigned* uncorrected, unsigned* pending, unsigned* failed),
        *corrected = card.number("remapped_corrected"); *uncorrected = card.number("remapped_rows");
        *pending = card.number("remap_pending");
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
READING(nvmlDeviceGetMaxClockInfo, "clock_max", (nvmlClockType_t, unsigned* out),
        return put(card.number("clock_max"), out))
READING(nvmlDeviceGetTemperatureThreshold, "temperature_threshold", (nvmlTemperatureThresholds_t which, unsigned* out),
        if (const int code = refusal(card, "temperature_limit")) return code;
        if (which == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN) return put(card.number("temperature_limit"), out);
        const bool has_memory_limit = which == NVML_TEMPERATURE_THRESHOLD_MEM_MAX && card.has("memory_temperature_limit");
        return has_memory_limit ? put(card.number("memory_temperature_limit"), out) : NVML_ERROR_NOT_SUPPORTED)
READING(nvmlDeviceGetMarginTemperature, "temperature_limit", (nvmlMarginTemperature_t * out),
        if (capability(card) < 89) return NVML_ERROR_NOT_SUPPORTED;
        const int margin = card.number("temperature_limit") - card.number("temperature") + SLOWDOWN_MARGIN;
        return put(margin, &out->marginTemperature))
READING(nvmlDeviceGetPowerUsage, "power", (unsigned* out), return put(1000 * card.number("power"), out))
READING(nvmlDeviceGetEnforcedPowerLimit, "power_limit", (unsigned* out),
        return put(1000 * card.number("power_limit"), out))

READING(nvmlDeviceGetCurrPcieLinkGeneration, "link_gen", (unsigned* out), return put(link_generation(card), out))
NUMBER(nvmlDeviceGetMaxPcieLinkGeneration, "link_gen_max", unsigned)
NUMBER(nvmlDeviceGetCurrPcieLinkWidth, "link_width", unsigned)
NUMBER(nvmlDeviceGetMaxPcieLinkWidth, "link_width_max", unsigned)
READING(nvmlDeviceGetPcieReplayCounter, "link_replays", (unsigned* out), return put(counter(card, "link_replays"), out))
READING(nvmlDeviceGetC2cModeInfoV, "c2c", (nvmlC2cModeInfo_v1_t * out), return put(card.number("c2c"), &out->isC2cEnabled))

READING(nvmlDeviceGetNvLinkState, "nvlinks", (unsigned link, nvmlEnableState_t* out), int active;
        return link_state(card, link, &active) ?: put(active, out))
READING(nvmlDeviceGetNvLinkErrorCounter, "nvlinks",
        (unsigned link, nvmlNvLinkErrorCounter_t which, unsigned long long* out),
        if (capability(card) >= 100) return NVML_ERROR_NOT_SUPPORTED;
        const char* key = which == NVML_NVLINK_ERROR_DL_RECOVERY   ? "link_recoveries"
                          : which == NVML_NVLINK_ERROR_DL_CRC_FLIT ? "link_corrected"
                                                                   : "none";
        return put(link ? 0 : counter(card, key), out))
READING(nvmlDeviceGetGpuFabricInfoV, "fabric", (nvmlGpuFabricInfoV_t * out),
        if (out->version != nvmlGpuFabricInfo_v2 && out->version != nvmlGpuFabricInfo_v3)
            return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
        out->state = card.number("fabric_state"); out->healthMask = card.number("fabric_health");
        const bool completed = out->state == NVML_GPU_FABRIC_STATE_COMPLETED;  // until then the status is noise
        return put(completed ? int(card.number("fabric_status")) : NVML_ERROR_UNKNOWN, &out->status))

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

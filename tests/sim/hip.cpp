// libamdhip64.so. The real header declares each function.
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <cstring>

#include "engine.h"

using namespace sim;

#define API(...) ENTRY_POINT(hipError_t, __VA_ARGS__)

// ROCR_VISIBLE_DEVICES filters first. The first of the other two that is set, even empty, indexes what is left.
static std::vector<Card> visible() {
    const char* mask = getenv("HIP_VISIBLE_DEVICES") ?: getenv("CUDA_VISIBLE_DEVICES");
    return masked(masked(cards_without("hidden_from_driver"), getenv("ROCR_VISIBLE_DEVICES")), mask);
}

static int attribute(int* value, hipDeviceAttribute_t which, const Device& device) {
    switch (which) {
        case hipDeviceAttributeMultiprocessorCount: return put(device.number("multiprocessors"), value);
        case hipDeviceAttributeWarpSize: return put(32, value);
        case hipDeviceAttributeKernelExecTimeout: return put(0, value);
        case hipDeviceAttributeIntegrated: return put(device.number("integrated"), value);
        case hipDeviceAttributeComputeMode: return put(device.number("compute_mode"), value);
        case hipDeviceAttributeEccEnabled: return put(0, value);  // whatever it is
        case hipDeviceAttributeMemoryClockRate: return put(device.number("memory_clock"), value);
        case hipDeviceAttributeMemoryBusWidth: return put(device.number("memory_bus"), value);
        default: return INVALID_VALUE;
    }
}

// A real code object, whose section headers come last, or the text that the simulated hiprtc writes.
static std::string image_at(const void* image) {
    if (memcmp(image, ELFMAG, SELFMAG)) return static_cast<const char*>(image);
    const auto* header = static_cast<const Elf64_Ehdr*>(image);
    return {static_cast<const char*>(image), header->e_shoff};
}

static int load(hipModule_t* module, const std::string& image) {
    TRY(usable());
    if (image.find("amdhsa--" + current->text("arch")) == std::string::npos) return NO_BINARY;
    return load_module((void**)module, image);
}

const char* hipGetErrorName(hipError_t code) { return error_name(code) ?: "hipErrorUnknown"; }

API(hipInit, (unsigned flags), return flags ? INVALID_VALUE : init(visible()))
API(hipRuntimeGetVersion, (int* version), return put(number("api_version"), version))

API(hipGetDeviceCount, (int* count), WITH_DEVICE(0); return put(devices.size(), count))
API(hipDeviceGet, (hipDevice_t * out, int ordinal), WITH_DEVICE(ordinal); return put(ordinal, out))
API(hipDeviceGetName, (char* name, int room, hipDevice_t ordinal), WITH_DEVICE(ordinal);
    TRY(device->number("describe_error")); return put(device->text("model"), name, room))
API(hipDeviceGetPCIBusId, (char* out, int room, int ordinal), WITH_DEVICE(ordinal);
    return put(device->text("pci"), out, room))
API(hipDeviceGetUuid, (hipUUID * out, hipDevice_t ordinal), WITH_DEVICE(ordinal);
    device->text("uuid").copy(out->bytes, sizeof out->bytes, 4); return OK)
API(hipDeviceTotalMem, (size_t * size, hipDevice_t ordinal), WITH_DEVICE(ordinal);
    return put(total_memory(*device), size))
API(hipDeviceGetAttribute, (int* value, hipDeviceAttribute_t which, int ordinal), WITH_DEVICE(ordinal);
    return attribute(value, which, *device))
API(hipGetDeviceProperties, (hipDeviceProp_t * out, int ordinal), WITH_DEVICE(ordinal); *out = {};
    return put(device->text("arch") + ":sramecc+:xnack-", out->gcnArchName, sizeof out->gcnArchName))

API(hipSetDevice, (int ordinal), WITH_DEVICE(ordinal); TRY(device->number("context_error"));
    return put(device, &current))
API(hipDeviceCanAccessPeer, (int* answer, int ordinal, int peer), return can_reach(answer, ordinal, peer))
API(hipDeviceEnablePeerAccess, (int ordinal, unsigned), WITH_DEVICE(ordinal); return reach(device))

API(hipModuleLoadData, (hipModule_t * module, const void* image), return load(module, image_at(image)))
API(hipModuleUnload, (hipModule_t module), return destroy(module))
API(hipModuleGetFunction, (hipFunction_t * out, hipModule_t module, const char* name),
    return function((void**)out, module, name, std::string(name) + ".kd"))
API(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, (int* blocks, hipFunction_t, int, size_t), TRY(usable());
    return put(1, blocks))
API(hipModuleLaunchKernel,
    (hipFunction_t kernel, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads, unsigned block_y,
     unsigned block_z, unsigned shared, hipStream_t stream, void** parameters, void** extra),
    if (grid_y * grid_z * block_y * block_z != 1 || shared || parameters) return INVALID_VALUE;
    return launch(kernel, blocks, threads, stream, extra, HIP_LAUNCH_PARAM_END))

API(hipStreamCreateWithFlags, (hipStream_t * stream, unsigned), return create_stream((void**)stream))
API(hipStreamDestroy, (hipStream_t stream), return destroy(stream))
API(hipStreamSynchronize, (hipStream_t stream), return wait(stream))
API(hipEventCreateWithFlags, (hipEvent_t * event, unsigned), return create_event((void**)event))
API(hipEventDestroy, (hipEvent_t event), return destroy(event))
API(hipEventRecord, (hipEvent_t event, hipStream_t stream), return record(event, stream))
API(hipEventElapsedTime, (float* out, hipEvent_t start, hipEvent_t end), return milliseconds(out, start, end))

API(hipMemGetInfo, (size_t * free, size_t* total), return memory_info(free, total))
API(hipMalloc, (void** address, size_t size), return allocate((uint64_t*)address, size))
API(hipFree, (void* address), return release(uint64_t(address)))
API(hipHostMalloc, (void** address, size_t size, unsigned), return allocate_pinned(address, size))
API(hipHostFree, (void* address), return release_pinned(address))
API(hipPointerGetAttribute, (void* out, hipPointer_attribute which, hipDeviceptr_t address),
    return which == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? owner_of((int*)out, uint64_t(address)) : INVALID_VALUE)
API(hipMemsetD8Async, (hipDeviceptr_t address, unsigned char byte, size_t size, hipStream_t stream),
    return set_bytes(uint64_t(address), byte, size, stream))
#if HIP_VERSION_MAJOR >= 7
typedef const void* HostSource;
#else
typedef void* HostSource;
#endif
API(hipMemcpyHtoDAsync, (hipDeviceptr_t to, HostSource from, size_t size, hipStream_t stream),
    return copy(Route::IN, uint64_t(to), uint64_t(from), size, stream))
API(hipMemcpyDtoHAsync, (void* to, hipDeviceptr_t from, size_t size, hipStream_t stream),
    return copy(Route::OUT, uint64_t(to), uint64_t(from), size, stream))
API(hipMemcpyDtoDAsync, (hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t stream),
    return copy(Route::WITHIN, uint64_t(to), uint64_t(from), size, stream))
API(hipMemcpyPeerAsync, (void* to, int ordinal, const void* from, int from_ordinal, size_t size, hipStream_t stream),
    WITH_DEVICE(ordinal); TRY(usable());
    if (from_ordinal != current->ordinal) return INVALID_DEVICE;
    return copy(Route::PEER, uint64_t(to), uint64_t(from), size, stream, device))

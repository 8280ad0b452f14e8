// The part of the CUDA runtime's API that torch calls, on top of the simulated libcuda. It launches no kernel:
// target/cuda_kernels.py stands in for those. Each device has one queue of copies, for all its streams, which
// runs only when someone waits for that device.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#define TRY(call) \
    if (const int code = (call)) return code

struct CUstream_st {
    int device;
};
struct CUevent_st {
    int device;
};

namespace {

struct State {
    std::recursive_mutex lock;
    std::map<const char*, size_t> pinned;
    std::map<int, CUcontext> contexts;
    std::map<int, std::vector<std::function<void()>>> queues;
};
State& state = *new State;  // never destroyed: torch frees memory while the process exits
thread_local int current;
thread_local cudaError_t last_error;

// A simulated device's address is the host's, with a tag in the top byte.
char* on_host(const void* address) { return reinterpret_cast<char*>(uint64_t(address) << 8 >> 8); }

bool is_pageable(const void* address) {
    if (address != on_host(address)) return false;
    auto found = state.pinned.upper_bound(static_cast<const char*>(address));
    return found == state.pinned.begin() || (--found, address >= found->first + found->second);
}

int activate(int device) {
    TRY(cuInit(0));
    if (!state.contexts[device]) TRY(cuDevicePrimaryCtxRetain(&state.contexts[device], device));
    return cuCtxSetCurrent(state.contexts[device]);
}

int device_of(cudaStream_t stream) { return stream ? stream->device : current; }

int drain(int device) {
    for (const auto& work : state.queues[device]) work();
    state.queues[device].clear();
    return 0;
}

int synchronize() {
    int count;
    TRY(cuDeviceGetCount(&count));
    return current == count - 1 && getenv("STANDIN_NO_WAIT") ? 0 : drain(current);
}

// As the runtime does, this stages a pageable source at once, and blocks for a pageable destination.
int copy(void* to, const void* from, size_t size, int device) {
    if (is_pageable(from)) {
        const std::string staged(on_host(from), size);
        state.queues[device].push_back([=] { memcpy(on_host(to), staged.data(), size); });
    } else {
        state.queues[device].push_back([=] { memmove(on_host(to), on_host(from), size); });
    }
    return is_pageable(to) ? drain(device) : 0;
}

int properties(cudaDeviceProp* out, int device) {
    *out = {};
    char pci[32];
    TRY(cuInit(0));
    TRY(cuDeviceGetName(out->name, sizeof out->name, device));
    TRY(cuDeviceTotalMem(&out->totalGlobalMem, device));
    TRY(cuDeviceGetUuid(&out->uuid, device));
    TRY(cuDeviceGetAttribute(&out->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    TRY(cuDeviceGetAttribute(&out->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    TRY(cuDeviceGetAttribute(&out->multiProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    TRY(cuDeviceGetPCIBusId(pci, sizeof pci, device));
    sscanf(pci, "%x:%x:%x", (unsigned*)&out->pciDomainID, (unsigned*)&out->pciBusID, (unsigned*)&out->pciDeviceID);
    out->warpSize = 32, out->maxThreadsPerBlock = 1024, out->maxThreadsPerMultiProcessor = 2048;
    return 0;
}

int describe(cudaPointerAttributes* out, const void* address) {
    *out = {};
    if (is_pageable(address)) return 0;
    out->type = address == on_host(address) ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    if (out->type == cudaMemoryTypeHost) return 0;
    return cuPointerGetAttribute(&out->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CUdeviceptr(address));
}

}  // namespace

// The body holds the lock, and may return one of the driver's codes: the runtime numbers them alike.
#define API(name, parameters, ...)                                                \
    extern "C" cudaError_t name parameters {                                      \
        std::lock_guard guard(state.lock);                                        \
        const auto code = cudaError_t([&]() -> int { __VA_ARGS__; return 0; }()); \
        return code ? last_error = code : code;                                   \
    }

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
API(cudaDriverGetVersion, (int* version), return cuDriverGetVersion(version))

API(cudaGetDeviceCount, (int* count), *count = 0; TRY(cuInit(0)); return cuDeviceGetCount(count))
API(cudaGetDevice, (int* device), TRY(cuInit(0)); *device = current)
API(cudaSetDevice, (int device), TRY(activate(device)); current = device)
API(cudaGetDeviceProperties, (cudaDeviceProp * out, int device), return properties(out, device))
API(cudaDeviceGetAttribute, (int* out, cudaDeviceAttr which, int device),
    if (cuDeviceGetAttribute(out, CUdevice_attribute(which), device)) *out = 0)
API(cudaDeviceCanAccessPeer, (int* can, int one, int other), return cuDeviceCanAccessPeer(can, one, other))
API(cudaDeviceEnablePeerAccess, (int peer, unsigned), TRY(activate(peer)); TRY(activate(current));
    return cuCtxEnablePeerAccess(state.contexts[peer], 0))
API(cudaDeviceSynchronize, (), return synchronize())

API(cudaMemGetInfo, (size_t * free, size_t* total), TRY(activate(current)); return cuMemGetInfo(free, total))
API(cudaMalloc, (void** out, size_t size), TRY(activate(current)); return cuMemAlloc((CUdeviceptr*)out, size))
API(cudaFree, (void* address), TRY(activate(current));
    if (address) return drain(current), cuMemFree(CUdeviceptr(address)))
API(cudaHostAlloc, (void** out, size_t size, unsigned), TRY(activate(current)); TRY(cuMemHostAlloc(out, size, 0));
    state.pinned[on_host(*out)] = size)
API(cudaFreeHost, (void* address), TRY(activate(current)); state.pinned.erase(on_host(address));
    return cuMemFreeHost(address))
API(cudaPointerGetAttributes, (cudaPointerAttributes * out, const void* address), return describe(out, address))

API(cudaMemcpy, (void* to, const void* from, size_t size, cudaMemcpyKind), copy(to, from, size, current);
    drain(current))
API(cudaMemcpyAsync, (void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream),
    copy(to, from, size, device_of(stream)))
API(cudaMemcpyPeerAsync, (void* to, int, const void* from, int, size_t size, cudaStream_t stream),
    copy(to, from, size, device_of(stream)))
API(cudaMemsetAsync, (void* to, int byte, size_t size, cudaStream_t stream),
    state.queues[device_of(stream)].push_back([=] { memset(on_host(to), byte, size); }))

API(cudaDeviceGetStreamPriorityRange, (int* least, int* greatest), *least = 0, *greatest = -3)
API(cudaStreamCreateWithPriority, (cudaStream_t * out, unsigned, int), *out = new CUstream_st{current})
API(cudaStreamSynchronize, (cudaStream_t stream), drain(device_of(stream)))
API(cudaStreamQuery, (cudaStream_t stream), drain(device_of(stream)))
API(cudaStreamWaitEvent, (cudaStream_t, cudaEvent_t event, unsigned), drain(event->device))
API(cudaStreamIsCapturing, (cudaStream_t, cudaStreamCaptureStatus* out), *out = cudaStreamCaptureStatusNone)
API(cudaStreamGetCaptureInfo,
    (cudaStream_t, cudaStreamCaptureStatus* out, unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**,
     const cudaGraphEdgeData**, size_t*),
    *out = cudaStreamCaptureStatusNone)
API(cudaThreadExchangeStreamCaptureMode, (cudaStreamCaptureMode*))

API(cudaEventCreateWithFlags, (cudaEvent_t * out, unsigned), *out = new CUevent_st{current})
API(cudaEventDestroy, (cudaEvent_t event), delete event)
API(cudaEventRecord, (cudaEvent_t, cudaStream_t))
API(cudaEventRecordWithFlags, (cudaEvent_t, cudaStream_t, unsigned))
API(cudaEventQuery, (cudaEvent_t event), drain(event->device))
API(cudaEventSynchronize, (cudaEvent_t event), drain(event->device))

// A kernel that has no stand-in fails its check, and is never silently left out.
API(cudaLaunchKernel, (const void*, dim3, dim3, void**, size_t, cudaStream_t), return cudaErrorNotSupported)
API(__cudaGetKernel, (void**, const void*), return cudaErrorNotSupported)
API(__cudaLaunchKernel, (), return cudaErrorNotSupported)

// torch looks up many of the driver's functions before it words "out of memory", and calls none of them.
API(cudaGetDriverEntryPointByVersion,
    (const char*, void** out, unsigned, unsigned long long, cudaDriverEntryPointQueryResult* found),
    *out = (void*)+[] { return CUDA_ERROR_NOT_SUPPORTED; };
    if (found) *found = cudaDriverEntryPointSuccess)

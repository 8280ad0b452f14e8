// Two devices for the CPU build of TensorFlow, through its PluggableDevice C API. Their memory is the host's,
// and each kernel hands its operation to the CPU. A copy to the host arrives only when someone waits for it.
// tests/support/standins.py sets the variables that it reads.
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tensorflow/c/kernels.h"

// Their headers need more than the wheel has.
extern "C" void TFE_OpSetAttrValueProto(const TFE_Op*, const char*, const void*, size_t, TF_Status*);
extern "C" void TF_AssignVariable(TF_OpKernelContext*, int, int, bool,
                                  void (*)(TF_OpKernelContext*, TF_Tensor*, TF_Tensor*), TF_Status*);

struct SP_Stream_st {};
struct SP_Event_st {};

namespace {

constexpr int COUNT = 2;
constexpr size_t LARGE = 1 << 20;  // a smaller copy is over before a missing wait could show

const char* const OPERATIONS[] = {
    "Add", "AddN", "AddV2", "All", "Any", "BatchMatMulV2", "BroadcastTo", "Cast", "ConcatV2", "Conv2D",
    "DeepCopy", "Fill", "IsFinite", "IsInf", "IsNan", "MatMul", "Mean", "Mul", "Neg", "OnesLike", "RealDiv",
    "Softmax", "SplitV", "Square", "StatelessRandomGetKeyCounter", "StatelessRandomUniformV2", "Sub", "Sum",
    "Tanh", "TanhGrad", "Tile", "Transpose", "ZerosLike",
};

std::string setting(const char* name) { return getenv(name) ? getenv(name) : ""; }
const char* device_type() { return getenv("STANDIN_DEVICE_TYPE"); }

struct Status : std::unique_ptr<TF_Status, decltype(&TF_DeleteStatus)> {
    Status() : unique_ptr(TF_NewStatus(), TF_DeleteStatus) {}
    operator TF_Status*() const { return get(); }
};

// Copies

struct Copy {
    void* to;
    std::string data;
};
std::mutex lock;
std::vector<Copy> queues[COUNT];

void queue_copy(const SP_Device* device, void* to, const void* from, size_t size) {
    std::lock_guard guard(lock);
    memset(to, 0xA5, size);  // or what an earlier tensor left there might pass for the copy
    queues[device->ordinal].push_back({to, std::string(static_cast<const char*>(from), size)});
}

void wait(const SP_Device* device) {
    std::lock_guard guard(lock);
    const bool too_early = device->ordinal == COUNT - 1 && getenv("STANDIN_NO_WAIT");
    for (const Copy& copy : queues[device->ordinal])
        if (!too_early || copy.data.size() < LARGE) memcpy(copy.to, copy.data.data(), copy.data.size());
    queues[device->ordinal].clear();
}

const auto nothing = [](auto...) {};

void* poisoned(size_t size) { return memset(aligned_alloc(256, (size + 255) / 256 * 256), 0xFF, size); }

void set_memory_functions(SP_StreamExecutor& e) {
    e.allocate = [](auto, auto size, auto, auto out) {
        *out = {SP_DEVICE_MEMORY_BASE_STRUCT_SIZE, nullptr, poisoned(size), size, 0};
    };
    e.deallocate = [](auto, auto memory) { free(memory->opaque); };
    e.host_memory_allocate = [](auto, auto size) { return poisoned(size); };
    e.host_memory_deallocate = [](auto, auto memory) { free(memory); };
    e.get_allocator_stats = [](auto...) -> TF_Bool { return false; };
    e.device_memory_usage = [](auto, auto free, auto total) -> TF_Bool { return *free = *total = 1 << 29, true; };
    e.memcpy_dtoh = [](auto device, auto, auto to, auto from, auto size, auto) {
        queue_copy(device, to, from->opaque, size);
    };
    e.memcpy_htod = [](auto, auto, auto to, auto from, auto size, auto) { memcpy(to->opaque, from, size); };
    e.memcpy_dtod = [](auto, auto, auto to, auto from, auto size, auto) { memcpy(to->opaque, from->opaque, size); };
    e.sync_memcpy_dtoh = [](auto, auto to, auto from, auto size, auto) { memcpy(to, from->opaque, size); };
    e.sync_memcpy_htod = [](auto, auto to, auto from, auto size, auto) { memcpy(to->opaque, from, size); };
    e.sync_memcpy_dtod = [](auto, auto to, auto from, auto size, auto) { memcpy(to->opaque, from->opaque, size); };
    e.mem_zero = nothing, e.memset = nothing, e.memset32 = nothing;
}

void set_stream_functions(SP_StreamExecutor& e) {
    e.create_stream = [](auto, auto out, auto) { *out = new SP_Stream_st; };
    e.destroy_stream = [](auto, auto stream) { delete stream; };
    e.create_event = [](auto, auto out, auto) { *out = new SP_Event_st; };
    e.destroy_event = [](auto, auto event) { delete event; };
    e.get_event_status = [](auto device, auto) { return wait(device), SE_EVENT_COMPLETE; };
    e.block_host_for_event = [](auto device, auto, auto) { wait(device); };
    e.synchronize_all_activity = [](auto device, auto) { wait(device); };
    e.host_callback = [](auto device, auto, auto callback, auto argument) -> TF_Bool {
        return wait(device), callback(argument, Status()), true;
    };
    e.create_stream_dependency = nothing, e.get_stream_status = nothing;
    e.record_event = nothing, e.wait_for_event = nothing;
    e.create_timer = nothing, e.destroy_timer = nothing, e.start_timer = nothing, e.stop_timer = nothing;
}

// Kernels

// Every value of one field of a protocol buffer whose fields are all strings or messages.
std::vector<std::string> field(const std::string& message, int wanted) {
    std::vector<std::string> found;
    for (size_t at = 0, size; at < message.size(); at += size) {
        const int number = message[at++] >> 3;
        size = 0;
        for (int shift = 0, more = true; more; shift += 7, more = message[at++] & 128)
            size |= size_t(message[at] & 127) << shift;
        if (number == wanted) found.push_back(message.substr(at, size));
    }
    return found;
}

struct Kernel {
    std::string operation;
    std::vector<std::string> attributes;  // entries of NodeDef's map
};

void* create_kernel(TF_OpKernelConstruction* construction) {
    TF_Buffer* buffer = TF_OpKernelConstruction_GetNodeDef(construction, Status());
    const std::string node(static_cast<const char*>(buffer->data), buffer->length);
    TF_DeleteBuffer(buffer);
    return new Kernel{field(node, 2)[0], field(node, 5)};
}

// A context with only the CPU, which computes on the caller's thread.
TFE_Context* cpu_context() {
    // ConfigProto {device_count {key: TYPE value: 0} inter_op_parallelism_threads: -1}, for a TYPE of 3 letters
    const std::string config = std::string("\n\7\n\3") + device_type() + std::string("\x10\0\x28", 3) +
                               std::string(9, '\xff') + "\1";
    TFE_ContextOptions* options = TFE_NewContextOptions();
    TFE_ContextOptionsSetConfig(options, config.data(), config.size(), Status());
    return TFE_NewContext(options, Status());
}

void set_output(TF_OpKernelContext* context, int index, TFE_TensorHandle* handle, bool wrong, TF_Status* status) {
    TF_Tensor* result = TFE_TensorHandleResolve(handle, status);
    std::vector<int64_t> shape(TF_NumDims(result));
    for (size_t axis = 0; axis < shape.size(); axis++) shape[axis] = TF_Dim(result, axis);
    const size_t size = TF_TensorByteSize(result);
    TF_Tensor* out = TF_AllocateOutput(context, index, TF_TensorType(result), shape.data(), shape.size(), size, status);
    char* data = static_cast<char*>(memcpy(TF_TensorData(out), TF_TensorData(result), size));
    if (wrong) data[size - 1] ^= 0x40;  // the highest bit of the last element's exponent
    TF_DeleteTensor(out);
    TF_DeleteTensor(result);
}

void compute(void* opaque, TF_OpKernelContext* context) {
    static TFE_Context* cpu = cpu_context();
    const Kernel& kernel = *static_cast<Kernel*>(opaque);
    Status status;
    TFE_Op* op = TFE_NewOp(cpu, kernel.operation.c_str(), status);
    for (const auto& attribute : kernel.attributes) {
        const std::string name = field(attribute, 1)[0], value = field(attribute, 2)[0];
        if (name[0] != '_') TFE_OpSetAttrValueProto(op, name.c_str(), value.data(), value.size(), status);
    }
    std::vector<TFE_TensorHandle*> inputs(TF_NumInputs(context)), outputs(TF_NumOutputs(context));
    for (size_t i = 0; i < inputs.size(); i++) {
        TF_Tensor* tensor;
        TF_GetInput(context, i, &tensor, status);
        inputs[i] = TFE_NewTensorHandle(tensor, status);
        TF_DeleteTensor(tensor);
    }
    TFE_OpAddInputList(op, inputs.data(), inputs.size(), status);
    int count = outputs.size();
    TFE_Execute(op, outputs.data(), &count, status);
    const bool wrong = TF_GetDeviceId(context) == COUNT - 1 && kernel.operation == setting("STANDIN_WRONG_VALUE");
    for (int i = 0; i < count && TF_GetCode(status) == TF_OK; i++) set_output(context, i, outputs[i], wrong, status);
    if (TF_GetCode(status) != TF_OK) TF_OpKernelContext_Failure(context, status);
    for (auto* handle : inputs) TFE_DeleteTensorHandle(handle);
    for (auto* handle : outputs) TFE_DeleteTensorHandle(handle);
    TFE_DeleteOp(op);
}

void assign(void*, TF_OpKernelContext* context) {
    const auto copy = [](auto, auto from, auto to) {
        memcpy(TF_TensorData(to), TF_TensorData(from), TF_TensorByteSize(from));
    };
    TF_AssignVariable(context, 0, 1, false, copy, Status());
}

}  // namespace

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status*) {
    params->platform->name = "SIMULATED";
    params->platform->type = device_type();
    params->platform->use_bfc_allocator = true;
    params->destroy_platform = nothing, params->destroy_platform_fns = nothing;

    SP_PlatformFns& f = *params->platform_fns;
    f.get_device_count = [](auto, auto count, auto) { *count = COUNT; };
    f.create_device = [](auto, auto params, auto) {
        params->device->ordinal = params->ordinal;
        params->device->hardware_name = "Simulated device";
    };
    f.create_stream_executor = [](auto, auto params, auto) {
        set_memory_functions(*params->stream_executor);
        set_stream_functions(*params->stream_executor);
    };
    f.create_timer_fns = [](auto, auto timer, auto) { timer->nanoseconds = [](auto) { return uint64_t(0); }; };
    f.destroy_device = nothing, f.create_device_fns = nothing, f.destroy_device_fns = nothing;
    f.destroy_stream_executor = nothing, f.destroy_timer_fns = nothing;
}

extern "C" void TF_InitKernel() {
    for (const char* operation : OPERATIONS) {
        const auto destroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
        if (operation == setting("STANDIN_WRONG_DEVICE")) continue;
        TF_KernelBuilder* builder = TF_NewKernelBuilder(operation, device_type(), create_kernel, compute, destroy);
        TF_RegisterKernelBuilder(operation, builder, Status());
    }
    TF_KernelBuilder* builder = TF_NewKernelBuilder("AssignVariableOp", device_type(), nullptr, assign, nullptr);
    TF_KernelBuilder_HostMemory(builder, "resource");
    TF_RegisterKernelBuilder("AssignVariableOp", builder, Status());
}

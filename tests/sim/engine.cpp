#include "engine.h"

#include <unistd.h>

#include <cstring>
#include <memory>

namespace sim {

std::recursive_mutex lock;
std::deque<Device> devices;
thread_local Device* current;

namespace {

struct Object {
    Device* device = current;
    virtual ~Object() = default;
};
struct Stream : Object {
    std::deque<std::function<int()>> queue;
};
struct Event : Object {
    std::shared_ptr<double> time;  // negative until the stream gets there
};
struct Module : Object {
    std::string image;
};

bool initialized;
int poison;  // a kernel's exception, which every later call of the process returns, on any device
std::map<void*, std::unique_ptr<Object>> objects;

template <class T>
int create(void** handle) {
    TRY(usable());
    *handle = static_cast<Object*>(new T);
    objects[*handle].reset(static_cast<Object*>(*handle));
    return OK;
}

template <class T>
int find(void* handle, T** object) {
    TRY(usable());
    const auto found = objects.find(handle);
    *object = found == objects.end() ? nullptr : dynamic_cast<T*>(found->second.get());
    return *object && (*object)->device == current ? OK : INVALID_HANDLE;
}

int enqueue(void* handle, double seconds, std::function<int()> work) {
    Stream* stream;
    TRY(find(handle, &stream));
    stream->queue.push_back([=, device = current] {
        device->clock += seconds * (device->timings < device->number("slow_timings") ? 1000 : 1);
        const int code = work();
        apply_stuck_bit(*device);
        return code;
    });
    return OK;
}

double seconds_for(double bytes, const char* rate) { return bytes / current->number(rate) / 1e9; }

bool is_slow_path(const Device& peer) { return current->has("slow_peer") && current->number("slow_peer") == peer.slot; }

void flip_a_bit(char* data, size_t size) { data[size / 2 / 8 * 8] ^= 0x10; }

int run(const Kernel& kernel, unsigned blocks, std::vector<uint64_t> arguments) {
    char* last_pointer = nullptr;
    for (size_t i = 0; i < arguments.size(); i++) {
        if (!kernel.is_pointer[i]) continue;
        if (!(last_pointer = resolve(arguments[i], 0, current))) return ILLEGAL_ADDRESS;
        arguments[i] = uint64_t(last_pointer);
    }
    while (current->number("hang")) pause();
    if (current->launches++ >= current->number("kernel_error_after")) TRY(current->number("kernel_error"));
    if (current->text("dropped_kernel") == kernel.name) return OK;
    if (!run_grid(kernel, blocks, arguments.data())) return LAUNCH_FAILED;
    const bool wrong = current->text("wrong_kernel") == kernel.name;
    if (wrong && current->launches_of_wrong_kernel++ >= current->number("wrong_after")) *last_pointer ^= 1;
    return OK;
}

}  // namespace

int init(const std::vector<Card>& visible) {
    TRY(number("init_error"));
    if (visible.empty()) return NO_DEVICE;
    if (!initialized)
        for (const Card& card : visible) devices.push_back({card, int(devices.size())});
    initialized = true;
    return OK;
}

int device_at(int ordinal, Device** device) {
    if (!initialized) return NOT_INITIALIZED;
    if (size_t(ordinal) >= devices.size()) return INVALID_DEVICE;
    return put(&devices[ordinal], device);
}

int usable() { return current ? poison ?: current->fault : INVALID_CONTEXT; }

const char* error_name(int code) {
    static const std::map<int, const char*> names = {
#include "errors.inc"
    };
    return names.count(code) ? names.at(code) : nullptr;
}

int can_reach(int* answer, int ordinal, int peer) {
    Device *one, *other;
    TRY(device_at(ordinal, &one));
    TRY(device_at(peer, &other));
    return put(one != other && !one->has("mig_instances") && one->number("peer_access") && other->number("peer_access"), answer);
}

int reach(Device* peer) {
    int possible;
    TRY(usable());
    TRY(can_reach(&possible, current->ordinal, peer->ordinal));
    if (!possible) return PEER_UNSUPPORTED;
    return current->peers.insert(peer).second ? OK : PEER_ALREADY_ENABLED;
}

int create_stream(void** stream) { return create<Stream>(stream); }
int create_event(void** event) { return create<Event>(event); }

int load_module(void** handle, const std::string& image) {
    TRY(usable());
    TRY(current->number("module_error"));
    TRY(create<Module>(handle));
    static_cast<Module*>(objects[*handle].get())->image = image;
    return OK;
}

int destroy(void* handle) {
    Object* object;
    TRY(find(handle, &object));
    objects.erase(handle);
    return OK;
}

int wait(void* handle) {
    Stream* stream;
    TRY(find(handle, &stream));
    bool timed = false;
    for (; !stream->queue.empty() && !current->fault; stream->queue.pop_front()) {
        timed |= !stream->queue.front();
        if (stream->queue.front()) current->fault = stream->queue.front()();
    }
    current->timings += timed;
    if (std::set<int>{214, 220, 226, 700, 702, 714, 715, 716, 717, 718, 719}.count(current->fault)) poison = current->fault;
    return current->fault;
}

int record(void* handle, void* stream_handle) {
    Event* event;
    Stream* stream;
    TRY(find(handle, &event));
    TRY(find(stream_handle, &stream));
    const auto time = event->time = std::make_shared<double>(-1);
    stream->queue.push_back([=] { return put(current->clock, time.get()); });
    stream->queue.emplace_back();  // marks this wait as the end of a timing
    return OK;
}

int milliseconds(float* elapsed, void* start_handle, void* end_handle) {
    Event *start, *end;
    TRY(find(start_handle, &start));
    TRY(find(end_handle, &end));
    if (!start->time || !end->time) return INVALID_HANDLE;
    if (*start->time < 0 || *end->time < 0) return NOT_READY;
    return put(1000 * (*end->time - *start->time), elapsed);
}

int set_bytes(uint64_t address, unsigned char byte, size_t size, void* stream) {
    TRY(usable());
    if (!resolve(address, size, current)) return INVALID_VALUE;
    return enqueue(stream, seconds_for(size, "memory_rate"), [=] {
        char* data = resolve(address, size, current);
        if (data) memset(data, byte, size);
        return data ? OK : ILLEGAL_ADDRESS;
    });
}

int copy(Route route, uint64_t to, uint64_t from, size_t size, void* stream, Device* peer) {
    TRY(usable());
    const auto target = [=] { return route == Route::OUT ? (char*)to : resolve(to, size, peer ? peer : current); };
    const auto source = [=] { return route == Route::IN ? (char*)from : resolve(from, size, current); };
    if (!target() || !source()) return INVALID_VALUE;

    const bool direct = current->peers.count(peer);
    const char* name = route == Route::IN ? "in" : route == Route::OUT ? "out" : peer ? "peer" : "within";
    const bool corrupt = current->text("flipped_copy") == name ||
                         (direct && (current->number("corrupt_peer_copy") || peer->number("corrupt_peer_copy")));
    const bool pageable = !peer && route != Route::WITHIN && !is_pinned(route == Route::IN ? from : to, size);
    const double seconds = route == Route::WITHIN ? seconds_for(2 * size, "memory_rate")
                           : direct               ? seconds_for(size, "peer_rate") * (is_slow_path(*peer) ? 10 : 1)
                                                  : seconds_for(size, "host_rate") * (peer || pageable ? 2 : 1);
    return enqueue(stream, seconds, [=] {
        if (!target() || !source()) return ILLEGAL_ADDRESS;  // freed in the meantime
        if (current->text("dropped_copy") != name) memmove(target(), source(), size);
        if (corrupt) flip_a_bit(target(), size);
        return OK;
    });
}

int function(void** function, void* handle, const char* name, const std::string& as_in_image) {
    Module* module;
    TRY(find(handle, &module));
    if (!kernels().count(name) || module->image.find(as_in_image) == std::string::npos) return NOT_FOUND;
    return put(&kernels().at(name), function);
}

int launch(void* function, unsigned blocks, unsigned threads, void* stream, void** extra, void* end_mark) {
    TRY(usable());
    TRY(current->number("launch_error"));
    const Kernel* kernel = static_cast<const Kernel*>(function);
    const size_t count = kernel->is_pointer.size();
    const bool marked = extra && extra[0] == (void*)1 && extra[2] == (void*)2 && extra[4] == end_mark;
    if (!blocks || threads != 256 || !marked || *static_cast<size_t*>(extra[3]) != 8 * count) return INVALID_VALUE;
    const uint64_t* packed = static_cast<uint64_t*>(extra[1]);
    const std::vector<uint64_t> arguments(packed, packed + count);
    const double rounds = kernel->name == std::string("tensor_multiply") ? arguments[1] : 1;
    const double seconds = 1e-5 * rounds * current->number("clock_max") / current->number("clock");
    return enqueue(stream, seconds, [=] { return run(*kernel, blocks, arguments); });
}

}  // namespace sim

// For the tests: what has not been given back.
extern "C" size_t sim_live_objects() {
    LOCKED;
    size_t count = sim::objects.size() + sim::live_allocations();
    for (const auto& device : sim::devices) count += device.retained;
    return count;
}

// For the simulated NVML: whether a card has work in flight.
extern "C" bool sim_busy(int slot) {
    LOCKED;
    for (const auto& [handle, object] : sim::objects) {
        const auto* stream = dynamic_cast<sim::Stream*>(object.get());
        if (stream && stream->device->slot == slot && !stream->queue.empty()) return true;
    }
    return false;
}

// What the simulated CUDA and HIP libraries share. It is stricter than a real driver, so that what is wrong
// now and then on hardware is wrong every time here:
//   - queued work runs only when someone waits for its stream;
//   - the host cannot read a device address, new memory is poisoned, and it ends at a guard page;
//   - a handle works only while it lives, and only with its own device current.
// Events read a virtual clock that the configured rates drive.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <set>

#include "machine.h"
#include "threads.h"

namespace sim {

// Both vendors number these alike.
enum Code {
    OK = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY = 209,
    PEER_UNSUPPORTED = 217,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    PEER_ALREADY_ENABLED = 704,
    LAUNCH_FAILED = 719,
};

struct Device : Card {
    int ordinal;
    int retained = 0;
    int fault = OK;  // once set, every call that needs the context returns it
    size_t used = 0;
    double clock = 0;
    int launches = 0, launches_of_wrong_kernel = 0, timings = 0;
    std::set<Device*> peers = {};
};

enum class Route { IN, OUT, WITHIN, PEER };

extern std::recursive_mutex lock;
extern std::deque<Device> devices;
extern thread_local Device* current;

int init(const std::vector<Card>& visible);
int device_at(int ordinal, Device** device);
int usable();  // whether the current device takes calls
size_t total_memory(const Device& device);
const char* error_name(int code);

int can_reach(int* answer, int ordinal, int peer);
int reach(Device* peer);

int memory_info(size_t* free, size_t* total);
int allocate(uint64_t* address, size_t size);
int release(uint64_t address);
int allocate_pinned(void** address, size_t size);
int release_pinned(void* address);
int owner_of(int* ordinal, uint64_t address);
char* resolve(uint64_t address, size_t size, const Device* owner);  // null unless it is all the owner's
bool is_pinned(uint64_t address, size_t size);
void apply_stuck_bit(const Device& device);
size_t live_allocations();

int create_stream(void** stream);
int create_event(void** event);
int load_module(void** module, const std::string& image);
int destroy(void* handle);
int wait(void* stream);
int record(void* event, void* stream);
int milliseconds(float* elapsed, void* start, void* end);
int set_bytes(uint64_t address, unsigned char byte, size_t size, void* stream);
int copy(Route route, uint64_t to, uint64_t from, size_t size, void* stream, Device* peer = nullptr);
int function(void** function, void* module, const char* name, const std::string& as_in_image);
int launch(void* function, unsigned blocks, unsigned threads, void* stream, void** extra, void* end_mark);

}  // namespace sim

#define LOCKED std::lock_guard<std::recursive_mutex> guard(sim::lock)
#define TRY(call) \
    if (const int code = (call)) return code
#define WITH_DEVICE(ordinal) \
    Device* device;          \
    TRY(device_at(ordinal, &device))

// A function of the vendor's API. Its body holds the lock and returns a plain code.
#define ENTRY_POINT(Result, name, parameters, ...)      \
    Result name parameters {                            \
        LOCKED;                                         \
        return Result([&]() -> int { __VA_ARGS__; }()); \
    }

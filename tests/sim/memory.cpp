#include <sys/mman.h>

#include <cstring>

#include "engine.h"

namespace sim {
namespace {

constexpr uint64_t TAG = 0xDEull << 56;  // no processor can read such an address
constexpr size_t PAGE = 4096;
constexpr size_t POISON_LIMIT = 1 << 30;  // larger blocks stay untouched zeros, which cost no memory

struct Allocation {
    Device* owner;
    size_t size, position;  // position: where it starts in the device's memory
    char* mapping;
    size_t mapped;
};

std::map<uint64_t, Allocation> allocations;
std::map<uint64_t, size_t> pinned;

template <class Map>
auto at_or_before(Map& map, uint64_t address) {
    auto after = map.upper_bound(address);
    return after == map.begin() ? map.end() : --after;
}

size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
size_t real_memory() { return current->number("real_memory") ?: total_memory(*current); }
size_t free_memory() { return real_memory() - current->number("memory_used") - current->used; }

}  // namespace

size_t total_memory(const Device& device) { return device.number("memory"); }
size_t live_allocations() { return allocations.size() + pinned.size(); }

int memory_info(size_t* free, size_t* total) {
    TRY(usable());
    *total = real_memory();
    return put(free_memory(), free);
}

int allocate(uint64_t* address, size_t size) {
    TRY(usable());
    if (!size) return INVALID_VALUE;
    const bool refused = current->has("allocation_limit") && current->used + size > current->number("allocation_limit");
    if (refused || size > free_memory()) return OUT_OF_MEMORY;
    const size_t body = round_up(size, PAGE);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char* mapping = static_cast<char*>(mmap(nullptr, body + PAGE, PROT_READ | PROT_WRITE, flags, -1, 0));
    if (mapping == MAP_FAILED) return OUT_OF_MEMORY;
    madvise(mapping, body, MADV_HUGEPAGE);
    mprotect(mapping + body, PAGE, PROT_NONE);
    if (size <= POISON_LIMIT) memset(mapping, 0xFF, body);
    *address = TAG | uint64_t(mapping + body - round_up(size, 16));
    allocations[*address] = {current, size, current->used, mapping, body + PAGE};
    current->used += size;
    return OK;
}

int release(uint64_t address) {
    TRY(usable());
    const auto found = allocations.find(address);
    if (found == allocations.end()) return INVALID_VALUE;
    found->second.owner->used -= found->second.size;
    munmap(found->second.mapping, found->second.mapped);
    allocations.erase(found);
    return OK;
}

int allocate_pinned(void** address, size_t size) {
    TRY(usable());
    *address = memset(malloc(size), 0xA5, size);
    return put(size, &pinned[uint64_t(*address)]);
}

int release_pinned(void* address) {
    TRY(usable());
    if (!pinned.erase(uint64_t(address))) return INVALID_VALUE;
    free(address);
    return OK;
}

bool is_pinned(uint64_t address, size_t size) {
    const auto found = at_or_before(pinned, address);
    return found != pinned.end() && address + size <= found->first + found->second;
}

int owner_of(int* ordinal, uint64_t address) {
    for (const Device& device : devices)
        if (resolve(address, 0, &device)) return put(device.ordinal, ordinal);
    return INVALID_VALUE;
}

char* resolve(uint64_t address, size_t size, const Device* owner) {
    const auto found = at_or_before(allocations, address);
    if (found == allocations.end() || found->second.owner != owner) return nullptr;
    return address + size <= found->first + found->second.size ? reinterpret_cast<char*>(address ^ TAG) : nullptr;
}

void apply_stuck_bit(const Device& device) {
    if (!device.has("stuck_bit")) return;
    const size_t bit = device.number("stuck_bit"), byte = bit / 8;
    for (const auto& [address, block] : allocations)
        if (block.owner == &device && byte - block.position < block.size)
            reinterpret_cast<char*>(address ^ TAG)[byte - block.position] |= 1 << bit % 8;
}

}  // namespace sim

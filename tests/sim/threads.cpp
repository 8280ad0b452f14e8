#include "threads.h"

#include <immintrin.h>

#include <type_traits>
#include <utility>

// Saves the registers that a call preserves, and goes on from another stack. swapcontext takes 100 times as long.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(
    .text
    .hidden switch_stack
    .globl switch_stack
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");

namespace {

// One kernel runs at a time, under the engine's lock.
struct {
    unsigned x;
} threadIdx, blockIdx, gridDim;

void barrier();

// GCC's own _Float16 takes a slow detour through memory.
struct Half {
    unsigned short bits;
    operator float() const { return _mm_cvtss_f32(_mm_cvtph_ps(_mm_cvtsi32_si128(bits))); }
};

template <class T>
void atomicOr(T* at, T value) { *at |= value; }
template <class T>
void atomicAdd(T* at, T value) { *at += value; }
template <class T>
void atomicMax(T* at, T value) { *at = value > *at ? value : *at; }

}  // namespace

#define _Float16 Half
#define __device__
#define __global__ __attribute__((visibility("hidden")))
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() barrier()
#include "kernels.cu"

// Stands in for the matrix instruction. A thread uses its own pieces alone, which gives the true product when
// all elements are equal, and otherwise a result that depends on every bit that it loaded.
constexpr int WARP = 32;
struct alignas(16) Piece {
    __m128i halves;
};
typedef float Sums[8];

static void multiply_add(const Piece& a, const Piece& b, Sums& sums) {
    _mm256_storeu_ps(sums, _mm256_loadu_ps(sums) + 16 * _mm256_cvtph_ps(a.halves) * _mm256_cvtph_ps(b.halves));
}

#include "tensor.cu"

namespace {

struct Fiber {
    alignas(16) void* stack[2048];
    void* top;
    bool done;
    char stagger[64];  // or the tops of all stacks share one line of the cache
} fibers[BLOCK];

void* scheduler;
const sim::Kernel* running;
const uint64_t* running_arguments;

void barrier() { switch_stack(&fibers[threadIdx.x].top, scheduler); }

void fiber_main() {
    running->body(running_arguments);
    fibers[threadIdx.x].done = true;
    barrier();
}

bool run_block() {
    for (Fiber& fiber : fibers) {
        void** end = std::end(fiber.stack);
        end[-2] = reinterpret_cast<void*>(fiber_main);
        fiber.top = end - 8;  // six registers, then the address to return to
        fiber.done = false;
    }
    for (;;) {
        int done = 0;
        // Thread 0 runs in the middle, so that it neither sets up first nor concludes last.
        for (int turn = 0; turn < BLOCK; turn++) {
            threadIdx.x = (turn + BLOCK / 2) % BLOCK;
            switch_stack(&scheduler, fibers[threadIdx.x].top);
            done += fibers[threadIdx.x].done;
        }
        if (done) return done == BLOCK;
    }
}

template <class... Arguments, size_t... I>
void apply(void (*function)(Arguments...), const uint64_t* values, std::index_sequence<I...>) {
    function((Arguments)values[I]...);
}

template <class... Arguments>
sim::Kernel wrap(const char* name, void (*function)(Arguments...)) {
    static_assert(((sizeof(Arguments) == 8) && ...), "the host packs every argument into 8 bytes");
    return {name, {std::is_pointer_v<Arguments>...}, [=](const uint64_t* values) {
                apply(function, values, std::index_sequence_for<Arguments...>());
            }};
}

}  // namespace

const std::map<std::string, sim::Kernel>& sim::kernels() {
#define ENTRY(name) {#name, wrap(#name, name)},
    static const std::map<std::string, Kernel> all = {
#include "entries.inc"
    };
    return all;
}

bool sim::run_grid(const Kernel& kernel, unsigned blocks, const uint64_t* arguments) {
    running = &kernel;
    running_arguments = arguments;
    gridDim.x = blocks;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        if (!run_block()) return false;
    return true;
}

// The kernels of the native back end, for CUDA and HIP alike. After a change, run scripts/build-ptx.
//
// No headers, since the target has none. No warp intrinsics, since a warp has 32 or 64 threads. Every
// argument takes 8 bytes, so the host packs them all one way. Any grid of BLOCK-thread blocks will do.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define DEVICE __device__ inline
#define KERNEL extern "C" __global__ void __launch_bounds__(BLOCK)

constexpr int BLOCK = 256;
constexpr int IN_FLIGHT = 4;  // loads that a thread issues before it uses the first

struct alignas(16) Chunk {
    u64 low, high;
};

DEVICE u64 this_thread() { return u64(blockIdx.x) * BLOCK + threadIdx.x; }
DEVICE u64 all_threads() { return u64(gridDim.x) * BLOCK; }

template <class To, class From>
DEVICE To reinterpret(From from) {
    union {
        From from;
        To to;
    } both = {from};
    return both.to;
}

// The output function of SplitMix64. patterns.py has the same one.
DEVICE u64 scramble(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ x >> 27) * 0x94d049bb133111ebull;
    return x ^ x >> 31;
}

// Calls visit(index, chunk) for this thread's share of the chunks, in rising order.
template <class Visit>
DEVICE void read_chunks(const Chunk* __restrict__ chunks, u64 count, Visit visit) {
    const u64 stride = all_threads();
    u64 at = this_thread();
    for (; at + (IN_FLIGHT - 1) * stride < count; at += IN_FLIGHT * stride) {
        Chunk loaded[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) loaded[i] = chunks[at + i * stride];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) visit(at + i * stride, loaded[i]);
    }
    for (; at < count; at += stride) {
        const Chunk loaded = chunks[at];
        visit(at, loaded);
    }
}

// ---- Floating-point formats ----

template <class Unsigned, int MANTISSA_BITS>
struct Format {
    typedef Unsigned Bits;
    static constexpr int WIDTH = 8 * sizeof(Bits);
    static constexpr u64 SIGN = 1ull << (WIDTH - 1);
    static constexpr u64 INF = SIGN - (1ull << MANTISSA_BITS);
    static constexpr u64 EACH = ~0ull / Bits(~0ull);  // a 1 in each element of a 64-bit word
};

struct Float16 : Format<u16, 10> {
    static DEVICE float value(u16 bits) {
#ifdef __CUDA_ARCH__
        float widened;
        asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"(bits));
        return widened;
#else
        return reinterpret<_Float16>(bits);
#endif
    }
};

struct BFloat16 : Format<u16, 7> {
    static DEVICE float value(u16 bits) { return reinterpret<float>(u32(bits) << 16); }
};

struct Float32 : Format<u32, 23> {
    static DEVICE float value(u32 bits) { return reinterpret<float>(bits); }
};

struct Float64 : Format<u64, 52> {
    static DEVICE double value(u64 bits) { return reinterpret<double>(bits); }
};

// ---- Two independent ways to find NaN and Inf among the elements of 64-bit words ----

constexpr u32 HAS_NAN = 1, HAS_INF = 2;

// All elements of a word at once: adding to a magnitude carries into its sign bit when it is large enough.
template <class F>
struct ByBits {
    u64 nan = 0, inf = 0;

    DEVICE void look(u64 word) {
        const u64 magnitudes = word & ~(F::SIGN * F::EACH);
        const u64 from_inf = magnitudes + (F::SIGN - F::INF) * F::EACH;
        const u64 above_inf = from_inf - F::EACH;
        nan |= above_inf;
        inf |= from_inf & ~above_inf;
    }
    DEVICE u32 classes() const {
        return (nan & F::SIGN * F::EACH ? HAS_NAN : 0) | (inf & F::SIGN * F::EACH ? HAS_INF : 0);
    }
};

// Only a NaN differs from itself, and only an infinity turns into one when subtracted from itself.
template <class F>
struct ByFpu {
    u32 found = 0;

    DEVICE void look(u64 word) {
#pragma unroll
        for (int shift = 0; shift < 64; shift += F::WIDTH) {
            const auto x = F::value(typename F::Bits(word >> shift));
            const auto difference = x - x;
            found |= x != x ? HAS_NAN : difference != difference ? HAS_INF : 0;
        }
    }
    DEVICE u32 classes() const { return found; }
};

// Starts zeroed. Counting the blocks tells "found nothing" from "never ran".
struct Findings {
    u32 classes, blocks;
};

template <class Method, class Bits>
DEVICE void scan(const Bits* data, u64 count, Findings* findings) {
    constexpr u64 PER_CHUNK = sizeof(Chunk) / sizeof(Bits);
    const u64 to_boundary = (0 - u64(data)) % sizeof(Chunk) / sizeof(Bits);
    const u64 head = to_boundary < count ? to_boundary : count;
    const u64 chunks = (count - head) / PER_CHUNK;
    const u64 tail = head + chunks * PER_CHUNK;

    Method method;
    if (this_thread() < head) method.look(data[this_thread()]);
    read_chunks(reinterpret_cast<const Chunk*>(data + head), chunks, [&](u64, Chunk chunk) {
        method.look(chunk.low);
        method.look(chunk.high);
    });
    if (tail + this_thread() < count) method.look(data[tail + this_thread()]);

    __shared__ u32 in_block;
    if (threadIdx.x == 0) in_block = 0;
    __syncthreads();  // cleared
    if (method.classes()) atomicOr(&in_block, method.classes());
    __syncthreads();  // gathered
    if (threadIdx.x == 0) {
        if (in_block) atomicOr(&findings->classes, in_block);
        atomicAdd(&findings->blocks, 1u);
    }
}

// A byte for each element: its classes by bits in the low half, and by the FPU in the high half.
template <class F>
DEVICE void classify(const typename F::Bits* data, u64 count, u8* classes) {
    for (u64 at = this_thread(); at < count; at += all_threads()) {
        ByBits<F> by_bits;
        ByFpu<F> by_fpu;
        by_bits.look(data[at]);
        by_fpu.look(data[at]);
        classes[at] = by_bits.classes() | by_fpu.classes() << 4;
    }
}

template <class Bits>
DEVICE void fill(Bits* data, u64 count, u64 bits) {
    for (u64 at = this_thread(); at < count; at += all_threads()) data[at] = Bits(bits);
}

// Either sign and every finite exponent, the subnormal and the largest among them.
template <class F>
DEVICE void fill_finite(typename F::Bits* data, u64 count) {
    for (u64 at = this_thread(); at < count; at += all_threads()) {
        const u64 bits = scramble(at + 1);
        data[at] = typename F::Bits((bits & F::INF) == F::INF ? bits ^ F::SIGN >> 1 : bits);
    }
}

#define KERNELS_FOR(name, F)                                                                                 \
    KERNEL fill_##name(F::Bits* data, u64 count, u64 bits) { fill(data, count, bits); }                      \
    KERNEL fill_finite_##name(F::Bits* data, u64 count) { fill_finite<F>(data, count); }                     \
    KERNEL scan_bits_##name(const F::Bits* data, u64 count, Findings* out) { scan<ByBits<F>>(data, count, out); } \
    KERNEL scan_fpu_##name(const F::Bits* data, u64 count, Findings* out) { scan<ByFpu<F>>(data, count, out); }   \
    KERNEL classify_##name(const F::Bits* data, u64 count, u8* out) { classify<F>(data, count, out); }

KERNELS_FOR(float16, Float16)
KERNELS_FOR(bfloat16, BFloat16)
KERNELS_FOR(float32, Float32)
KERNELS_FOR(float64, Float64)

KERNEL add_float32(const float* left, const float* right, u64 count, float* sum) {
    for (u64 at = this_thread(); at < count; at += all_threads()) sum[at] = left[at] + right[at];
}

// ---- Memory patterns ----

// The word at byte `offset`: the offset itself or, given a seed, noise. `invert` is a mask.
DEVICE u64 pattern(u64 offset, u64 seed, u64 invert) {
    return (seed ? scramble(offset + seed) : offset) ^ invert;
}

// Starts zeroed. Each half of the first wrong word's flipped bits sits below that word's inverted index, so
// that one atomic maximum keeps place and bits together. A launch therefore covers at most 2^32 words.
struct Errors {
    u64 words, first_low, first_high, blocks;
};

template <class Wanted>
DEVICE void verify(const Chunk* data, u64 count, Errors* errors, Wanted wanted_at) {
    u64 wrong = 0, first = 0, first_bits = 0;
    const auto note = [&](u64 index, u64 flipped) {
        if (flipped && wrong++ == 0) first = index, first_bits = flipped;
    };
    read_chunks(data, count, [&](u64 at, Chunk got) {
        const Chunk wanted = wanted_at(at);
        note(2 * at, got.low ^ wanted.low);
        note(2 * at + 1, got.high ^ wanted.high);
    });
    if (wrong) {
        atomicAdd(&errors->words, wrong);
        atomicMax(&errors->first_low, ~first << 32 | u32(first_bits));
        atomicMax(&errors->first_high, ~first << 32 | first_bits >> 32);
    }
    if (threadIdx.x == 0) atomicAdd(&errors->blocks, 1ull);
}

DEVICE Chunk pattern_chunk(u64 offset, u64 seed, u64 invert) {
    return {pattern(offset, seed, invert), pattern(offset + 8, seed, invert)};
}

KERNEL write_pattern(Chunk* data, u64 count, u64 origin, u64 seed, u64 invert) {
    for (u64 at = this_thread(); at < count; at += all_threads())
        data[at] = pattern_chunk(origin + at * sizeof(Chunk), seed, invert);
}

KERNEL verify_pattern(const Chunk* data, u64 count, u64 origin, u64 seed, u64 invert, Errors* errors) {
    verify(data, count, errors, [&](u64 at) { return pattern_chunk(origin + at * sizeof(Chunk), seed, invert); });
}

KERNEL verify_equal(const Chunk* data, u64 count, const Chunk* reference, Errors* errors) {
    verify(data, count, errors, [&](u64 at) { return reference[at]; });
}

// ---- The load of a burn-in ----

// Values of either sign in [1, 2), with full mantissas.
KERNEL fill_operand(u32* data, u64 count, u64 seed) {
    for (u64 at = this_thread(); at < count; at += all_threads())
        data[at] = (u32(scramble(at + seed)) & 0x807fffffu) | 0x3f800000u;
}

constexpr int TILE = 128;  // a block computes TILE x TILE elements,
constexpr int SPAN = 8;    // each of its threads SPAN x SPAN of them,
constexpr int DEPTH = 8;   // from DEPTH rows of both operands at a time.

struct alignas(16) Four {
    float at[4];
};

// product = transpose(left) * right, all square, with a side that is a multiple of TILE. `turn` moves each
// tile to another block, so that a multiprocessor that is always wrong does not agree with itself.
KERNEL multiply(const Four* left, const Four* right, u64 side, u64 turn, Four* product) {
    constexpr int FOURS = TILE / 4, ACROSS = TILE / SPAN;
    static_assert(DEPTH * FOURS == BLOCK && ACROSS * ACROSS == BLOCK, "one load and one span for each thread");
    __shared__ Four lefts[DEPTH][FOURS], rights[DEPTH][FOURS];

    const u32 pitch = side / 4, tiles_across = side / TILE, tiles = tiles_across * tiles_across;
    const u32 load_row = threadIdx.x / FOURS, load_column = threadIdx.x % FOURS;
    const u32 y = threadIdx.x / ACROSS, x = threadIdx.x % ACROSS;

    for (u32 job = blockIdx.x; job < tiles; job += gridDim.x) {
        const u32 tile = (job + u32(turn)) % tiles;
        const u32 top = tile / tiles_across * FOURS, start = tile % tiles_across * FOURS;
        Four sums[SPAN][2] = {};
        for (u32 row = load_row; row < side; row += DEPTH) {
            lefts[load_row][load_column] = left[row * pitch + top + load_column];
            rights[load_row][load_column] = right[row * pitch + start + load_column];
            __syncthreads();  // loaded
#pragma unroll
            for (int k = 0; k < DEPTH; k++) {
                // A span is two runs of four, half a tile apart: neighbours then read different banks.
                const Four a[2] = {lefts[k][y], lefts[k][y + ACROSS]};
                const Four b[2] = {rights[k][x], rights[k][x + ACROSS]};
#pragma unroll
                for (int i = 0; i < SPAN; i++)
#pragma unroll
                    for (int j = 0; j < SPAN; j++) sums[i][j / 4].at[j % 4] += a[i / 4].at[i % 4] * b[j / 4].at[j % 4];
            }
            __syncthreads();  // used
        }
#pragma unroll
        for (int i = 0; i < SPAN; i++) {
            Four* out = product + (4 * (top + y + i / 4 * ACROSS) + i % 4) * pitch + start + x;
            out[0] = sums[i][0];
            out[ACROSS] = sums[i][1];
        }
    }
}

// Does a fused Q8_0 dequantise-and-dot beat FP32? A whole-kernel gate, meant to be copied: the
// rules pin the SASS that makes each kernel fast, and q8_0.py checks results and speed on a GPU.
//
//     sassprobe check probes/q8_0
//
// Matrices are n rows of k values, k any positive multiple of 32. Inputs start on 16 bytes, as
// cudaMalloc's do, and need no padding. Launch with kThreads threads; any 1-D grid is correct.

// sass: arch sm_75+

#include <cuda_fp16.h>

#include <cstdint>

constexpr unsigned kThreads = 128;
constexpr unsigned kWarp = 32;
constexpr unsigned kWarps = kThreads / kWarp;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr unsigned kValues = 32;          // in one Q8_0 block
constexpr unsigned kQuads = kValues / 4;  // the same, as float4s or as words of four int8
constexpr unsigned kRows = 2;             // that a warp of matvec_q8_0 has in flight

// ggml's layout. At 34 bytes, a block is in general aligned to only 2.
struct BlockQ8_0 {
    __half scale;
    uint16_t pairs[kValues / 2];  // int8 values, two at a time
};
static_assert(sizeof(BlockQ8_0) == 34);

// A block in registers.
struct Unpacked {
    float scale;
    uint32_t quads[kQuads];
};

// The three aligned 16-byte vectors that hold a block, wherever it starts.
struct Window {
    uint4 a, b, c;
    unsigned offset;
};

__device__ __forceinline__ float warp_sum(float value) {
    for (unsigned step = kWarp / 2; step; step /= 2)
        value += __shfl_xor_sync(kAllLanes, value, step);
    return value;
}

// Reads up to 14 bytes past the block, so it must not be given the matrix's last one.
__device__ __forceinline__ Window load_wide(const BlockQ8_0* block) {
    const unsigned offset = reinterpret_cast<uintptr_t>(block) % 16;
    const char* start = reinterpret_cast<const char*>(block) - offset;
    const uint4* vectors = reinterpret_cast<const uint4*>(start);
    return {__ldg(vectors), __ldg(vectors + 1), __ldg(vectors + 2), offset};
}

// Shifts by 8, 4 and 2 bytes in turn: indexing by the offset would put the words in local memory.
__device__ __forceinline__ Unpacked unpack(const Window& window) {
    const auto [a, b, c, offset] = window;
    uint32_t words[] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, c.z, c.w};
    for (int i = 0; i < 10; ++i) words[i] = offset & 8 ? words[i + 2] : words[i];
    for (int i = 0; i < 9; ++i) words[i] = offset & 4 ? words[i + 1] : words[i];

    Unpacked block;
    block.scale = __half2float(__ushort_as_half(offset & 2 ? words[0] >> 16 : words[0]));
    for (int i = 0; i < kQuads; ++i)
        block.quads[i] = __byte_perm(words[i], words[i + 1], offset & 2 ? 0x7654 : 0x5432);
    return block;
}

// Reads the block's own bytes and no others, in 17 loads.
__device__ __forceinline__ Unpacked load_narrow(const BlockQ8_0* source) {
    Unpacked block;
    block.scale = __half2float(source->scale);
    for (int i = 0; i < kQuads; ++i)
        block.quads[i] = source->pairs[2 * i] | uint32_t(source->pairs[2 * i + 1]) << 16;
    return block;
}

// I2F runs at a fraction of the FP32 rate. Instead, q + 128 becomes the low byte of the float
// 2^23, whose last place is worth 1, and an exact subtraction leaves q.
__device__ __forceinline__ float int8_to_float(uint32_t quad, int byte) {
    const uint32_t bits = __byte_perm(quad ^ 0x80808080, 0x4b000000, 0x7440 + byte);
    return __uint_as_float(bits) - (0x1p23f + 128);
}

__device__ __forceinline__ float dot(const Unpacked& block, const float4 (&x)[kQuads]) {
    float sum = 0;
    for (int i = 0; i < kQuads; ++i) {
        sum = fmaf(int8_to_float(block.quads[i], 0), x[i].x, sum);
        sum = fmaf(int8_to_float(block.quads[i], 1), x[i].y, sum);
        sum = fmaf(int8_to_float(block.quads[i], 2), x[i].z, sum);
        sum = fmaf(int8_to_float(block.quads[i], 3), x[i].w, sum);
    }
    return sum * block.scale;
}

// Gives each lane the activations of one of `count` Q8_0 blocks. They pass through shared memory
// because lanes that read them directly would each touch a different cache line in every load.
__device__ __forceinline__ void load_activations(float4 (&mine)[kQuads], const float4* x,
                                                 unsigned count, unsigned which) {
    __shared__ float4 staged[kWarp][kQuads + 1];  // padded against bank conflicts
    __syncthreads();
    for (unsigned start = 0; start < kWarp * kQuads; start += kThreads) {
        const unsigned i = start + threadIdx.x;
        if (i < count * kQuads) staged[i / kQuads][i % kQuads] = x[i];
    }
    __syncthreads();
    for (int i = 0; i < kQuads; ++i) mine[i] = staged[which][i];
}

// y = W x. A lane owns one column of blocks, so its 32 activations stay in registers while its warp
// walks down the rows. Matrices wider than 32 blocks take several such passes.
//
// 16-byte loads: three for each row in flight. Only load_narrow is narrow, outside the main loop.
// sass: expect LDG.128 == 6 in main loop
// sass: forbid LDG.U16 in main loop
// sass: expect LDG.U16 <= 17
// sass: forbid LDG.U8|LDG.S8
// Weights become floats by byte permutes, and each costs one multiply-add.
// sass: forbid I2F|I2FP in loop
// sass: expect PRMT >= 64 in main loop
// sass: expect FFMA[fed by FADD] >= 64 in main loop
// The activations stay in registers, and their padded tile is written without bank conflicts.
// sass: forbid @shared in main loop
// sass: every STS is STS.128[conflicts == 1]
// Six thread blocks to an SM, and nothing pushed out of registers to get there.
// sass: limit registers <= 80
// sass: limit spills <= 0
// sass: forbid @local
// sass: run q8_0.py:exact_on_integers
// sass: run q8_0.py:close_to_float64
// sass: run q8_0.py:beats_fp32
__global__ void __launch_bounds__(kThreads, 6)
matvec_q8_0(const BlockQ8_0* __restrict__ weights, const float4* __restrict__ x,
            float* __restrict__ y, int n, int k) {
    const unsigned lane = threadIdx.x % kWarp;
    // The shuffle tells the compiler that the lanes of a warp never part ways in the loops below.
    const unsigned warp = blockIdx.x * kWarps + __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
    const unsigned warps = gridDim.x * kWarps;
    const unsigned columns = k / kValues;
    const unsigned wide_rows = (n - 1) / int(kRows) * kRows;  // never includes the last row

    for (unsigned first = 0; first < columns; first += kWarp) {
        // Spare lanes repeat the last column, and their products are dropped.
        const unsigned count = min(kWarp, columns - first);
        const unsigned column = min(lane, count - 1);
        const auto block_in = [&](size_t row) { return weights + row * columns + first + column; };
        const auto total = [&](float product) { return warp_sum(lane < count ? product : 0); };
        const auto store = [&](unsigned row, float sum) { y[row] = first ? y[row] + sum : sum; };

        // Start the first weights on their way from memory while the activations load.
        for (unsigned r = 0, row = warp * kRows; r < kRows; ++r)
            if (row + r < n) asm volatile("prefetch.global.L2 [%0];" ::"l"(block_in(row + r)));
        float4 activations[kQuads];
        load_activations(activations, x + first * kQuads, count, column);

        for (unsigned row = warp * kRows; row < wide_rows; row += warps * kRows) {
            Window windows[kRows];
            for (int r = 0; r < kRows; ++r) windows[r] = load_wide(block_in(row + r));
            float mine = 0;
#pragma unroll
            for (int r = 0; r < kRows; ++r) {
                const float sum = total(dot(unpack(windows[r]), activations));
                if (lane == r) mine = sum;
            }
            if (lane < kRows) store(row + lane, mine);
        }

        static_assert(kRows <= kWarps, "even a grid of one needs a warp for each remaining row");
        if (const unsigned row = wide_rows + warp; row < n) {
            const float sum = total(dot(load_narrow(block_in(row)), activations));
            if (lane == 0) store(row, sum);
        }
    }
}

// The rival: y = W x in FP32, a warp to a row. Its rules keep it from decaying into an easy win.
//
// sass: every LDG is LDG.128
// sass: expect FFMA[fed by LDG] == 2 per LDG in main loop
// sass: forbid @local
// sass: limit registers <= 64
// sass: run q8_0.py:close_to_float64
__global__ void __launch_bounds__(kThreads)
matvec_f32(const float4* __restrict__ weights, const float4* __restrict__ x,
           float* __restrict__ y, int n, int k) {
    const unsigned lane = threadIdx.x % kWarp;
    const unsigned warp = blockIdx.x * kWarps + threadIdx.x / kWarp;
    const unsigned warps = gridDim.x * kWarps;
    const int quads = k / 4;

    for (size_t row = warp; row < n; row += warps) {
        float sum = 0;
#pragma unroll 4
        for (int i = lane; i < quads; i += int(kWarp)) {
            const float4 w = weights[row * quads + i], a = x[i];
            sum = fmaf(w.x, a.x, fmaf(w.y, a.y, fmaf(w.z, a.z, fmaf(w.w, a.w, sum))));
        }
        sum = warp_sum(sum);
        if (lane == 0) y[row] = sum;
    }
}

// The ceiling: reads `size` bytes and does next to nothing with them. Each warp writes a checksum,
// which keeps the loads alive; all of them together XOR to the XOR of the data's 32-bit words.
//
// sass: expect LDG.128[sectors == 16] == 4 in main loop
// sass: every LDG is LDG.128 in loop
// sass: forbid STG in loop
// sass: forbid @local
// sass: run q8_0.py:reads_every_byte
__global__ void __launch_bounds__(kThreads)
plain_read(const uint4* __restrict__ data, size_t size, uint32_t* __restrict__ checksums) {
    constexpr unsigned kInFlight = 4;
    const size_t vectors = size / 16;
    const size_t thread = size_t(blockIdx.x) * kThreads + threadIdx.x;
    const size_t tile = kThreads * kInFlight, stride = gridDim.x * tile;

    uint32_t checksum = 0;
#pragma unroll 1  // or the trip count costs a 64-bit division
    for (size_t start = blockIdx.x * tile + threadIdx.x; start < vectors; start += stride) {
        uint4 loaded[kInFlight] = {};
        for (int i = 0; i < kInFlight; ++i)
            if (start + i * kThreads < vectors) loaded[i] = data[start + i * kThreads];
        for (const uint4& v : loaded) checksum ^= v.x ^ v.y ^ v.z ^ v.w;
    }
    const uint8_t* rest = reinterpret_cast<const uint8_t*>(data + vectors);
    if (thread < size % 16) checksum ^= uint32_t(rest[thread]) << (thread % 4 * 8);

    for (unsigned step = kWarp / 2; step; step /= 2)
        checksum ^= __shfl_xor_sync(kAllLanes, checksum, step);
    if (thread % kWarp == 0) checksums[thread / kWarp] = checksum;
}

// roundf, twice, to two int8 values. ggml sends ties away from zero, which cvt.rni does not. So add
// a half and truncate; the sum rounds toward zero, or 0.49999997 + 0.5 would reach 1.
__device__ __forceinline__ uint16_t round_pair(float low, float high) {
    const auto rounded = [](float v) { return __float2int_rz(__fadd_rz(v, copysignf(0.5f, v))); };
    uint32_t pair;
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;"
        : "=r"(pair)
        : "r"(rounded(high)), "r"(rounded(low)));
    return pair;
}

// Finite floats to `count` Q8_0 blocks, with ggml's bytes. Eight lanes share a block.
//
// From sm_86 on, ptxas fuses two conversions and their pack into one F2IP. Small edits undo that
// with no change in the results, so only these rules would notice.
// sass: expect F2IP.S8.F32.TRUNC[fed by FADD.RZ] == 2 on sm_86+
// sass: forbid F2I on sm_86+
// sass: expect F2I == 4 on sm_75, sm_80
// sass: every LDG is LDG.128
// sass: forbid @local
// sass: run q8_0.py:same_bytes_as_ggml
__global__ void __launch_bounds__(kThreads)
quantize_q8_0(const float4* __restrict__ values, BlockQ8_0* __restrict__ blocks, size_t count) {
    const unsigned quad = threadIdx.x % kQuads;
    const unsigned team = 0xffu << (threadIdx.x % kWarp - quad);  // the lanes of this Q8_0 block
    const size_t thread = size_t(blockIdx.x) * kThreads + threadIdx.x;
    const size_t stride = size_t(gridDim.x) * (kThreads / kQuads);

    for (size_t i = thread / kQuads; i < count; i += stride) {
        const float4 v = values[i * kQuads + quad];
        float largest = fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)), fmaxf(fabsf(v.z), fabsf(v.w)));
        for (unsigned step = kQuads / 2; step; step /= 2)
            largest = fmaxf(largest, __shfl_xor_sync(team, largest, step));

        // Every step rounds as ggml's does. A scale of zero, or too small to invert, gives zeros.
        const float scale = __fdiv_rn(largest, 127);
        const float reciprocal = __frcp_rn(scale);
        const float factor = isinf(reciprocal) ? 0 : reciprocal;

        if (quad == 0) blocks[i].scale = __float2half_rn(scale);
        blocks[i].pairs[2 * quad] = round_pair(v.x * factor, v.y * factor);
        blocks[i].pairs[2 * quad + 1] = round_pair(v.z * factor, v.w * factor);
    }
}

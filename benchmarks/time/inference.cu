// The kinds of kernel that models and their libraries have.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__device__ float warp_sum(float v) {
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}
__device__ float block_sum(float v) {
  __shared__ float parts[32];
  v = warp_sum(v);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = v;
  __syncthreads();
  return warp_sum(threadIdx.x % 32 < blockDim.x / 32 ? parts[threadIdx.x % 32] : 0);
}

struct Weights { half scale; unsigned short pairs[16]; };
struct Activations { half scale, sum; int quads[8]; };
KERNEL q8_gemv(float* y, const Weights* w, const Activations* x, int groups) {
  float v = 0;
  for (int g = threadIdx.x / 4; g < groups; g += blockDim.x / 4) {
    const Weights& ours = w[blockIdx.x * groups + g];
    int dot = 0;
    for (int i = 0, at = threadIdx.x % 4 * 2; i < 2; i++, at++)
      dot = __dp4a(ours.pairs[2 * at] | ours.pairs[2 * at + 1] << 16, x[g].quads[at], dot);
    v += dot * float(ours.scale) * float(x[g].scale);
  }
  v = block_sum(v);
  if (threadIdx.x == 0) y[blockIdx.x] = v;
}

__constant__ float levels[16] = {-1, -.7f, -.5f, -.4f, -.3f, -.2f, -.1f, 0, .1f, .2f, .3f, .4f, .5f, .6f, .7f, 1};
__device__ void nibbles(uint4* y, const unsigned* x, const float* table) {
  unsigned word = x[THREAD];
  uint4 raw;
  for (int i = 0; i < 8; i++) ((half*)&raw)[i] = table[word >> 4 * i & 15];
  y[THREAD] = raw;
}
KERNEL dequantise_by_table(uint4* y, const unsigned* x, const float* table) { nibbles(y, x, table); }
KERNEL dequantise_by_constants(uint4* y, const unsigned* x) { nibbles(y, x, levels); }

template <bool Fast> __device__ void rotate(float2* y, const float2* x, int width) {
  int position = THREAD / (width / 2) % 2048, pair = THREAD % (width / 2);
  float power = -2.0f * pair / width, angle = position * (Fast ? __powf(10000, power) : powf(10000, power));
  float s = Fast ? __sinf(angle) : sinf(angle), c = Fast ? __cosf(angle) : cosf(angle);
  float2 v = x[THREAD];
  y[THREAD] = {v.x * c - v.y * s, v.x * s + v.y * c};
}
KERNEL rope(float2* y, const float2* x, int width) { rotate<false>(y, x, width); }
KERNEL rope_fast(float2* y, const float2* x, int width) { rotate<true>(y, x, width); }

KERNEL adam(float* w, float* mean, float* variance, const float* gradient, int n) {
  for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) {
    float g = gradient[i], m = 0.9f * mean[i] + 0.1f * g, v = 0.999f * variance[i] + 0.001f * g * g;
    mean[i] = m, variance[i] = v;
    w[i] -= 0.001f * m / (sqrtf(v) + 1e-8f);
  }
}
KERNEL cross_entropy(float* loss, const half* logits, const int* labels, int n) {
  logits += blockIdx.x * n;
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum += expf(logits[i]);
  sum = block_sum(sum);
  if (threadIdx.x == 0) loss[blockIdx.x] = logf(sum) - float(logits[labels[blockIdx.x]]);
}

template <int Threads, int Items> __device__ void radix_sort(unsigned* x) {
  using Sort = cub::BlockRadixSort<unsigned, Threads, Items>;
  __shared__ typename Sort::TempStorage room;
  unsigned keys[Items];
  x += blockIdx.x * Threads * Items + threadIdx.x;
  for (int i = 0; i < Items; i++) keys[i] = x[i * Threads];
  Sort(room).SortBlockedToStriped(keys);
  for (int i = 0; i < Items; i++) x[i * Threads] = keys[i];
}
KERNEL radix_sort_4(unsigned* x) { radix_sort<256, 4>(x); }
KERNEL radix_sort_16(unsigned* x) { radix_sort<128, 16>(x); }

KERNEL compact_by_atomics(float* y, unsigned* count, const float* x) {
  if (x[THREAD] > 0) y[atomicAdd(count, 1)] = x[THREAD];
}
KERNEL compact_by_scan(float* y, unsigned* count, const float* x) {
  using Scan = cub::BlockScan<int, 256>;
  __shared__ Scan::TempStorage room;
  __shared__ unsigned first;
  float v[8];
  int kept = 0, total;
  for (int i = 0; i < 8; i++) v[i] = x[blockIdx.x * 2048 + i * 256 + threadIdx.x], kept += v[i] > 0;
  Scan(room).ExclusiveSum(kept, kept, total);
  if (threadIdx.x == 0) first = atomicAdd(count, total);
  __syncthreads();
  for (int i = 0; i < 8; i++)
    if (v[i] > 0) y[first + kept++] = v[i];
}

// Four images of 128 by 128, with 64 outputs. A thread computes `Outputs` of them.
template <int Outputs> __device__ void three_by_three(float* y, const float* x, const float* w, int inputs) {
  int c = THREAD, r = blockIdx.y * 8 + threadIdx.y, plane = blockIdx.z * Outputs;
  float sums[Outputs] = {};
  for (int i = 0; i < inputs; i++)
    for (int a = 0; a < 3; a++)
      for (int b = 0; b < 3; b++) {
        unsigned row = r + a - 1, column = c + b - 1;
        float v = row < 128 && column < 128 ? x[((plane / 64 * inputs + i) * 128 + row) * 128 + column] : 0;
        for (int o = 0; o < Outputs; o++) sums[o] += v * w[((plane % 64 + o) * inputs + i) * 9 + a * 3 + b];
      }
  for (int o = 0; o < Outputs; o++) y[((plane + o) * 128 + r) * 128 + c] = sums[o];
}
KERNEL convolve(float* y, const float* x, const float* w, int n) { three_by_three<1>(y, x, w, n); }
KERNEL convolve_four(float* y, const float* x, const float* w, int n) { three_by_three<4>(y, x, w, n); }

__device__ unsigned char grey(const unsigned char* p) { return 77 * p[0] + 150 * p[1] + 29 * p[2] >> 8; }
KERNEL grey_by_bytes(unsigned char* y, const unsigned char* x) { y[THREAD] = grey(x + 3 * THREAD); }
KERNEL grey_by_words(uchar4* y, const uint3* x) {
  uint3 raw = x[THREAD];
  unsigned char* p = (unsigned char*)&raw;
  y[THREAD] = {grey(p), grey(p + 3), grey(p + 6), grey(p + 9)};
}

KERNEL ragged_by_thread(float* y, const float* x, const int* lengths) {
  float v = 0;
  for (int i = 0; i < lengths[THREAD]; i++) v += x[THREAD * 128 + i];
  y[THREAD] = v;
}
KERNEL ragged_by_warp(float* y, const float* x, const int* lengths) {
  float v = 0;
  for (int i = threadIdx.x % 32; i < lengths[THREAD / 32]; i += 32) v += x[THREAD / 32 * 128 + i];
  v = warp_sum(v);
  if (threadIdx.x % 32 == 0) y[THREAD / 32] = v;
}
KERNEL triangle(float* y, const float* a, const float* x, int n) {
  float v = 0;
  for (int i = threadIdx.x; i <= blockIdx.x; i += blockDim.x) v += a[blockIdx.x * n + i] * x[i];
  v = block_sum(v);
  if (threadIdx.x == 0) y[blockIdx.x] = v;
}

// A block takes its tiles through shared memory.
KERNEL staged_by_loads(float* y, const float4* x, int tiles) {
  __shared__ float4 tile[256];
  float v = 0;
  for (int t = 0; t < tiles; t++) {
    tile[threadIdx.x] = x[(blockIdx.x * tiles + t) * 256 + threadIdx.x];
    __syncthreads();
    float4 q = tile[255 - threadIdx.x];
    v += q.x * q.y + q.z * q.w;
    __syncthreads();
  }
  y[THREAD] = v;
}
KERNEL staged_by_bulk(float* y, const float4* x, int tiles) {
  __shared__ alignas(128) float4 tile[2][256];
  __shared__ unsigned long long full[2];
  auto at = [](void* p) { return unsigned(__cvta_generic_to_shared(p)); };
  auto fetch = [&](int t) {
    if (threadIdx.x || t >= tiles) return;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 4096;" ::"r"(at(full + t % 2)) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 4096, [%2];"
                 ::"r"(at(tile[t % 2])), "l"(x + (blockIdx.x * tiles + t) * 256), "r"(at(full + t % 2)) : "memory");
  };
  if (threadIdx.x < 2) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" ::"r"(at(full + threadIdx.x)) : "memory");
  __syncthreads();
  fetch(0), fetch(1);
  float v = 0;
  for (int t = 0; t < tiles; t++) {
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }"
                 ::"r"(at(full + t % 2)), "r"(t / 2 % 2) : "memory");
    float4 q = tile[t % 2][255 - threadIdx.x];
    v += q.x * q.y + q.z * q.w;
    __syncthreads();
    fetch(t + 2);
  }
  y[THREAD] = v;
}

__device__ __forceinline__ void smooth(float* y, const float* x, int rounds) {
  float terms[48], v = x[THREAD];
#pragma unroll
  for (int i = 0; i < 48; i++) terms[i] = v + i;
#pragma unroll 1
  for (int r = 0; r < rounds; r++)
#pragma unroll
    for (int i = 0; i < 48; i++) terms[i] = terms[i] * v + terms[(i + 7) % 48];
#pragma unroll
  for (int i = 0; i < 48; i++) v += terms[i];
  y[THREAD] = v;
}
KERNEL polynomial(float* y, const float* x, int n) { smooth(y, x, n); }
extern "C" __global__ __launch_bounds__(256, 8) void polynomial_spilled(float* y, const float* x, int n) { smooth(y, x, n); }

// One query for each head, of width 128. A warp takes a key at a time.
KERNEL decode_attention(float* y, const half2* q, const half2* k, const half2* v, int length) {
  int lane = threadIdx.x % 32;
  float2 a = __half22float2(q[blockIdx.x * 64 + lane]), b = __half22float2(q[blockIdx.x * 64 + 32 + lane]);
  float sums[4] = {}, weight = 0;
  for (int t = threadIdx.x / 32; t < length; t += blockDim.x / 32) {
    int at = (blockIdx.x * length + t) * 64 + lane;
    float2 c = __half22float2(k[at]), d = __half22float2(k[at + 32]);
    float w = __expf(0.088f * warp_sum(a.x * c.x + a.y * c.y + b.x * d.x + b.y * d.y));
    c = __half22float2(v[at]), d = __half22float2(v[at + 32]);
    weight += w, sums[0] += w * c.x, sums[1] += w * c.y, sums[2] += w * d.x, sums[3] += w * d.y;
  }
  weight = block_sum(weight / 32);
  for (int i = 0; i < 4; i++) atomicAdd(y + blockIdx.x * 128 + i * 32 + lane, sums[i] / weight);
}

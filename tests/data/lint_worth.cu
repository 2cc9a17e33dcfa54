// Everyday kernels. One named CHECK__what fails that check, and one named CHECK__hint_what gets
// only a hint from it. One named CHECK__none_what has no finding of that check.
#include <cuda/atomic>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define AT (blockIdx.x * blockDim.x + threadIdx.x)
#define STRIDE(i, n) for (int i = AT; i < n; i += gridDim.x * blockDim.x)

KERNEL warp_reduce__count(int* total, const int* x, int n) {
  int s = 0;
  STRIDE(i, n) s += x[i] > 0;
  for (int d = 16; d; d /= 2) s += __shfl_down_sync(~0u, s, d);
  if (threadIdx.x % 32 == 0) atomicAdd(total, s);
}

KERNEL warp_reduce__block_max(int* y, const int* x, int n) {
  __shared__ int part[32];
  int m = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) m = max(m, x[blockIdx.x * n + i]);
  for (int d = 16; d; d /= 2) m = max(m, __shfl_xor_sync(~0u, m, d));
  if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = m;
  __syncthreads();
  if (threadIdx.x == 0) { for (int w = 1; w < 8; ++w) m = max(m, part[w]); y[blockIdx.x] = m; }
}

KERNEL warp_reduce__range(int* y, const int* x) {
  int low = x[AT], high = low;
  for (int d = 16; d; d /= 2) low = min(low, __shfl_xor_sync(~0u, low, d)), high = max(high, __shfl_xor_sync(~0u, high, d));
  y[AT] = high - low;
}

KERNEL stray_fp64__gelu(float* y, const float* x, int n) {
  STRIDE(i, n) { float v = x[i]; y[i] = 0.5 * v * (1.f + tanhf(0.79788f * (v + 0.044715f * v * v * v))); }
}

KERNEL stray_fp64__adam(float* __restrict__ p, float* __restrict__ m, float* __restrict__ v, const float* __restrict__ g, float lr, float b1, float b2, int n) {
  int i = AT; if (i >= n) return;
  float a = b1 * m[i] + (1 - b1) * g[i], b = b2 * v[i] + (1 - b2) * g[i] * g[i];
  m[i] = a, v[i] = b; p[i] -= lr * a / float(sqrtf(b) + 1e-8);
}

KERNEL stray_fp64__norm(float* __restrict__ y, const float* __restrict__ x, int n) {
  float s = 0; x += blockIdx.x * n; y += blockIdx.x * n;
  for (int i = threadIdx.x; i < n; i += 32) s += x[i] * x[i];
  for (int d = 16; d; d /= 2) s += __shfl_xor_sync(~0u, s, d);
  float r = rsqrtf(s / n + 1e-5f);
  for (int i = threadIdx.x; i < n; i += 32) y[i] = x[i] * r * 0.1;
}

KERNEL division__im2col(float* __restrict__ y, const float* __restrict__ x, int n, int w, int h, int c) {
  STRIDE(i, n) y[i] = x[((i / w / h) % c * h + i / w % h) * w + i % w + 1];
}

KERNEL division__bias(float* __restrict__ y, const float* __restrict__ b, int n, int c) { STRIDE(i, n) y[i] += b[i % c]; }

KERNEL division__hint_bias64(float* __restrict__ y, const float* __restrict__ b, size_t n, size_t c) {
  size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x; if (i < n) y[i] += b[i % c];
}

KERNEL division__hint_index64(float* __restrict__ y, const float* __restrict__ x, long n, long w, long h, long s) {
  long i = blockIdx.x * long(blockDim.x) + threadIdx.x; if (i < n) y[i] = x[i / w / h * s + i / w % h * 7 * w + i % w];
}

KERNEL __launch_bounds__(256) bank_conflict__transpose(float* y, const float* x, int n) {
  __shared__ float t[32][32]; int tx = threadIdx.x % 32, ty = threadIdx.x / 32;
  for (int j = 0; j < 32; j += 8) t[ty + j][tx] = x[(blockIdx.y * 32 + ty + j) * n + blockIdx.x * 32 + tx];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) y[(blockIdx.x * 32 + ty + j) * n + blockIdx.y * 32 + tx] = t[tx][ty + j];
}

KERNEL __launch_bounds__(256) bank_conflict__gemm(float* C, const float* A, const float* B, int n) {
  __shared__ float a[16][16], b[16][16]; int tx = threadIdx.x % 16, ty = threadIdx.x / 16; float s = 0;
  for (int k = 0; k < n; k += 16) {
    a[tx][ty] = A[(blockIdx.y * 16 + ty) * n + k + tx]; b[ty][tx] = B[(k + ty) * n + blockIdx.x * 16 + tx];
    __syncthreads();
    for (int j = 0; j < 16; ++j) s += a[j][ty] * b[j][tx];
    __syncthreads();
  }
  C[(blockIdx.y * 16 + ty) * n + blockIdx.x * 16 + tx] = s;
}

KERNEL __launch_bounds__(128) bank_conflict__two_ways(float* y, int n) {
  __shared__ float t[512];
  for (int j = 0; j < 4; ++j) t[j * 128 + threadIdx.x] = y[j * 128 + threadIdx.x];
  __syncthreads(); float s = 0;
  for (int i = 0; i < n; ++i) s = s * t[2 * threadIdx.x + (i & 255)] + 1;
  y[AT] = s;
}

KERNEL local_memory__topk(float* y, const float* __restrict__ x, int n) {
  float best[8]; for (float& b : best) b = -1e30f;
  for (int i = 0; i < n; ++i) { float v = x[i * 4096 + AT]; int j = 7; if (v > best[7]) {
#pragma unroll 1
    while (j && best[j - 1] < v) best[j] = best[j - 1], --j; best[j] = v; } }
  for (int j = 0; j < 8; ++j) y[j * 4096 + AT] = best[j];
}

KERNEL __launch_bounds__(1024, 2) local_memory__spill(float* y, const float* __restrict__ x, int n) {
  float c[6][5] = {};
  for (int k = 0; k < n; ++k) { float a[6], b[5];
    for (int i = 0; i < 6; ++i) a[i] = x[(k * 11 + i) * 1024 + AT];
    for (int i = 0; i < 5; ++i) b[i] = x[(k * 11 + 6 + i) * 1024 + AT];
    for (int i = 0; i < 6; ++i) for (int j = 0; j < 5; ++j) c[i][j] += a[i] * b[j]; }
  for (int i = 0; i < 30; ++i) y[i * 1024 + AT] = c[i / 5][i % 5];
}

KERNEL narrow_access__rgba(unsigned char* __restrict__ y, const unsigned char* __restrict__ x) {
  int i = AT; y[i] = (77 * x[4 * i] + 150 * x[4 * i + 1] + 29 * x[4 * i + 2]) * x[4 * i + 3] >> 16;
}

KERNEL narrow_access__complex(float* __restrict__ y, const float* __restrict__ x, int n) {
  STRIDE(i, n) y[i] = sqrtf(x[2 * i] * x[2 * i] + x[2 * i + 1] * x[2 * i + 1]);
}

KERNEL serial_loads__add_rows(float* y, const float* x, int pitch) {
  for (int j = 0; j < 4; ++j) y[j * pitch + AT] += x[j * pitch + AT];
}

KERNEL narrow_access__magnitude(float* __restrict__ y, const float* x) { y[AT] = x[2 * AT] * x[2 * AT + 1]; }

KERNEL serial_loads__block_stride(float* y, const float* x, int n) {
  int step = blockDim.x;
#pragma unroll 4
  for (int i = threadIdx.x; i < n; i += step) y[blockIdx.x * n + i] = 2 * x[blockIdx.x * n + i];
}

KERNEL stray_fp64__quotient(float* x, float a, float b) { x[AT] = x[AT] / (1.0 - a) / (1.0 - b); }

KERNEL stray_fp64__epsilon(float* p, float* m, float* v, const float* g, float b) {
  m[AT] = b * m[AT] + (1.0 - b) * g[AT]; p[AT] -= m[AT] / (sqrtf(v[AT]) + 1e-8);
}

KERNEL serial_loads__axpy(float* y, const float* x, float a, int n) {
  for (int j = 0; j < 8; ++j) y[blockIdx.x * 2048 + j * 256 + threadIdx.x] = a * x[blockIdx.x * 2048 + j * 256 + threadIdx.x];
}
__constant__ float lut[256];

KERNEL constant_divergent__gamma(float* __restrict__ y, const unsigned char* __restrict__ x, int n) { STRIDE(i, n) y[i] = lut[x[i]]; }

KERNEL slow_convert__rows(char4* __restrict__ y, const float4* __restrict__ x, int n) {
  float m = 0; x += blockIdx.x * n;
  for (int i = threadIdx.x; i < n; i += 32) m = fmaxf(m, fmaxf(fmaxf(x[i].x, x[i].y), fmaxf(x[i].z, x[i].w)));
  for (int d = 16; d; d /= 2) m = fmaxf(m, __shfl_xor_sync(~0u, m, d));
  auto q = [s = 127 / m](float v) { return (signed char)max(-127, min(127, __float2int_rn(v * s))); };
  for (int i = threadIdx.x; i < n; i += 32) y[blockIdx.x * n + i] = make_char4(q(x[i].x), q(x[i].y), q(x[i].z), q(x[i].w));
}
struct P { float x, y, z, vx, vy, vz, m, q, r, age; };

KERNEL uncoalesced__particles(P* p, float dt) { p[AT].age += dt; }

KERNEL uncoalesced__swapped(float* y, const float* x, int n) { int i = AT * n + threadIdx.y; y[i] = x[i]; }

KERNEL narrow_access__hint_generator_state(unsigned long long* states, float* y, int n) {
  unsigned long long a = states[2 * AT], b = states[2 * AT + 1];
  for (int k = 0; k < 8; ++k) { a ^= a << 23; a ^= b ^ a >> 17 ^ b >> 26; y[k * n + AT] = a + b; b += a; }
}

KERNEL narrow_access__complex_doubles(double* __restrict__ y, const double* __restrict__ x) {
  y[AT] = x[2 * AT] * x[2 * AT] + x[2 * AT + 1] * x[2 * AT + 1];
}

KERNEL uncoalesced__gemv(float* y, const float* __restrict__ a, const float* __restrict__ x, int n) {
  float s = 0; for (int j = 0; j < n; ++j) s += a[AT * n + j] * x[j]; y[AT] = s;
}

KERNEL uncoalesced__naive_gemm(float* __restrict__ c, const float* __restrict__ a, const float* __restrict__ b, int n) {
  int i = blockIdx.x * 32 + threadIdx.x % 32, j = blockIdx.y * 4 + threadIdx.x / 32;
  float s = 0; for (int k = 0; k < n; ++k) s += a[i * n + k] * b[k * n + j]; c[i * n + j] = s;
}

KERNEL contended_atomic__dot(float* y, const float* a, const float* b, int n) { float s = 0; STRIDE(i, n) s += a[i] * b[i]; atomicAdd(y, s); }

// The same faults, where they matter little or the cure does not fit.
__device__ __forceinline__ float work(float v) {
  for (int k = 0; k < 400; ++k) v = v * v + k;
  return v;
}

KERNEL stray_fp64__hint_small_part(float* x) { x[AT] = work(x[AT] * 0.1); }

KERNEL stray_fp64__hint_one_thread(float* mean, const float* sum) {
  if (threadIdx.x == 0) mean[blockIdx.x] = sum[blockIdx.x] * 0.001;
}

KERNEL division__hint_own_divisor(int* __restrict__ y, const int* __restrict__ counts) {
#pragma unroll 1
  for (int i = threadIdx.x; i < 65536; i += 1024) y[i] /= counts[i];
}

struct Lengths { int of[256]; };
KERNEL constant_divergent__hint_upload(int* y, Lengths lengths) { y[threadIdx.x] = lengths.of[threadIdx.x]; }

KERNEL __launch_bounds__(128) bank_conflict__hint_staging(float* y, const float* x, int n) {
  __shared__ float t[256];
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    t[2 * threadIdx.x] = x[i * 128 + threadIdx.x];
    __syncthreads();
    y[i * 128 + threadIdx.x] = t[threadIdx.x & ~1];
    __syncthreads();
  }
}

KERNEL serial_loads__hint_neighbours(char* y, const char* x, int size) {
#pragma unroll 4
  for (int j = 0; j < size; ++j) y[size_t(AT) * size + j] = x[size_t(AT) * size + j];
}

KERNEL narrow_access__hint_lone_pair(int* __restrict__ y, const int* a, const int* b, const int* c) {
  y[AT] = a[2 * AT] * a[2 * AT + 1] + b[AT] * c[AT];
}

struct Ray { float v[10]; };
KERNEL uncoalesced__hint_whole_records(float* __restrict__ y, const Ray* rays, int n) {
#pragma unroll 1
  for (int i = AT; i < n; i += 4096) {
    float sum = 0;
    for (float v : rays[i].v) sum += v;
    y[i] = sum;
  }
}

KERNEL slow_convert__hint_scattered(char* __restrict__ y, const float* x, int n, int w) {
#pragma unroll 1
  for (int i = AT; i < n; i += 4096) y[i] = fminf(fmaxf(x[i] * x[i + w] + x[i + n] * x[i - w], -127.f), 127.f);
}

KERNEL serial_loads__hint_grid_stride(float* y, const float* x, int n) {
  int step = gridDim.x * blockDim.x;
#pragma unroll 4
  for (int i = AT; i < n; i += step) y[i] = 2 * x[i];
}

KERNEL division__hint_probe(int* slots, const int* keys, const int* table, unsigned size) {
  unsigned at = keys[AT];
  do at = (at + 1) % size;
  while (table[at] != keys[AT]);
  slots[AT] = at;
}

KERNEL division__hint_hash(size_t* keys, size_t size) {
  size_t key = keys[AT] * 0x9e3779b97f4a7c15;
  keys[AT] = (key ^ key >> 29) % size;
}

// A short pass over memory fails, though the loops after it take far longer.
KERNEL division__first_pass(float* __restrict__ y, const float* __restrict__ x, int n, int w) {
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += 128) y[i] = x[i % w];
  float v = x[AT];
#pragma unroll 1
  for (int i = 0; i < n; ++i) v = work(v);
  y[n + AT] = v;
}

KERNEL stray_fp64__none_computed_bound(float* y, const float* x, double low, double high) {
  y[AT] = x[AT] > (low + high) * 0.5;
}

KERNEL local_memory__none_generic_atomic(unsigned** flags, unsigned v) {
  cuda::atomic_ref<unsigned>(*flags[AT]).store(v, cuda::memory_order_relaxed);
}

KERNEL stray_fp64__doubled(int* steps, int most) {
  float cx = AT * 0.003f - 2, cy = blockIdx.y * 0.003f - 1, x = 0, y = 0;
  int i = 0;
  for (; i < most && x * x + y * y < 4; ++i) { float t = x * x - y * y + cx; y = 2.0 * x * y + cy; x = t; }
  steps[AT] = i;
}

KERNEL uncoalesced__unrolled_chunks(float* __restrict__ y, const float* __restrict__ x) {
  int first = AT * 64;
  for (int i = 0; i < 64; ++i) y[first + i] = 2 * x[first + i];
}

KERNEL local_memory__hint_kilobytes(float* y, const float* __restrict__ x, int n) {
  float table[1024];
  for (int i = 0; i < n; ++i) table[i] = x[i * 4096 + AT];
  for (int i = 0; i < n; ++i) y[i * 4096 + AT] = table[n - 1 - i];
}

// A fault whose waste is in doubt fails as the main work, and is a hint beside this much other work.
template <int Steps> __device__ __forceinline__ float some_work(float v) {
#pragma unroll
  for (int k = 0; k < Steps; ++k) v = v * v + k;
  return v;
}
#define ROLLED _Pragma("unroll 1")
#define BOTH(check, what, steps, parameters, ...)                         \
  KERNEL check##__##what parameters { constexpr int N = 0; __VA_ARGS__ } \
  KERNEL check##__hint_##what parameters { constexpr int N = steps; __VA_ARGS__ }

BOTH(uncoalesced, run_time_pitch, 150, (float* y, const float* x, int w, int h),
  y[threadIdx.y * w + AT] = some_work<N>(x[AT * h + threadIdx.y]);)

BOTH(uncoalesced, known_pitch, 900, (float* y, const float* x), y[AT] = some_work<N>(x[32 * AT]);)

BOTH(bank_conflict, once, 200, (float* y),
  __shared__ float t[1024];
  t[8 * threadIdx.x] = y[AT];
  __syncthreads();
  y[AT] = some_work<N>(t[threadIdx.x]);)

BOTH(bank_conflict, on_each_trip, 150, (float* y, int n),
  __shared__ float t[1024];
  t[threadIdx.x] = y[AT];
  __syncthreads();
  float v = 0;
  ROLLED for (int i = 0; i < n; ++i) v = some_work<N>(v + t[4 * threadIdx.x + i]);
  y[AT] = v;)

BOTH(generic_access, shared, 120, (float* y, int n),
  extern __shared__ char raw[];
  float* t = (float*)((size_t(raw) + 127) & ~size_t(127));
  t[threadIdx.x] = y[AT];
  __syncthreads();
  float v = 0;
  ROLLED for (int i = 0; i < n; ++i) v = some_work<N>(v + t[i] * t[i + 256] + t[i + 512] * t[i + 768]);
  y[AT] = v;)

BOTH(serial_loads, unrolled_loop, 120, (float* y, const float* x, int n),
  _Pragma("unroll 4") for (int i = 0; i < n; ++i) y[i * 4096 + AT] = some_work<N>(x[i * 4096 + AT]);)

BOTH(stray_fp64, literal, 220, (float* x), x[AT] = some_work<N>(x[AT] * 0.1);)

BOTH(warp_reduce, sum, 250, (int* y, const float* x),
  int s = some_work<N>(x[AT]);
  for (int d = 16; d; d /= 2) s += __shfl_xor_sync(~0u, s, d);
  y[AT] = s;)

BOTH(division, taps, 110, (float* y, const float* x, int n, int taps),
  float v = 0;
  ROLLED for (int j = 0; j < taps; ++j) v = some_work<N>(v + x[(AT + j) % n]);
  y[AT] = v;)

BOTH(not_uniform, prefetch, 2000, (float* x),
  if (threadIdx.x % 32 == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], 4096;" ::"l"(x + threadIdx.x / 32 * 1024));
  x[AT] = some_work<N>(x[AT]);)

// The main pass over memory fails for a smaller share.
KERNEL division__wide_bias(float4* y, const float4* x, const float4* b, int n, int c) {
  STRIDE(i, n) { float4 u = x[i], v = b[i % c]; y[i] = {u.x + v.x, u.y + v.y, u.z + v.z, u.w + v.w}; }
}

// A loop that only reads may be a short prologue, unlike division__first_pass.
KERNEL division__hint_prologue(float* y, const float* __restrict__ x, int n, int w) {
  float v = 0;
  ROLLED for (int i = threadIdx.x; i < w; i += 128) v += x[i % n];
  ROLLED for (int i = 0; i < n; ++i) v = work(v);
  y[AT] = v;
}

KERNEL division__hint_loaded_divisor(float* __restrict__ y, const float* x, const int* widths, int n) {
  int w = widths[blockIdx.y];
  STRIDE(i, n) y[i] = x[i % w];
}

KERNEL uncoalesced__flat_transpose(float* y, const float* x, int w, int h) { y[AT % w * h + AT / w] = x[AT]; }

KERNEL uncoalesced__hint_channels(float* y, const float* x, unsigned pixels, unsigned channels) {
  y[AT] = x[(AT / pixels / channels * pixels + AT % pixels) * channels + AT / pixels % channels];
}

// With 128 elements for each block, and 16 between lanes, a block is 8 threads wide.
KERNEL uncoalesced__none_narrow_block(float* y) { y[blockIdx.x * 128 + threadIdx.x * 16 + threadIdx.y] = 0; }

KERNEL uncoalesced__wide_block(float* y) { y[blockIdx.x * 512 + threadIdx.x * 16 + threadIdx.y] = 0; }

KERNEL narrow_access__none_odd_address(int* y, const unsigned char* x) {
  const unsigned char* p = x + 2 * AT;
  y[AT] = size_t(p) & 1 ? p[0] * p[1] : *(const unsigned short*)p;
}

KERNEL narrow_access__none_odd_pointer(float* y, const float* x) {
  if (size_t(x) % 16 == 0) y[AT] = ((const float4*)x)[AT].x * ((const float4*)x)[AT].w;
  else y[AT + 1] = x[4 * AT] * x[4 * AT + 1] + x[4 * AT + 2] * x[4 * AT + 3];
}

// The test is of the tile's start, to which each lane then adds its own offset.
template <bool TestsAddress> __device__ void tiles(int* y, const unsigned short* x, int n) {
  _Pragma("unroll 1") for (unsigned at = blockIdx.x * 1024; at < n; at += gridDim.x * 1024) {
    const unsigned short* tile = x + at;
    asm("" : "+l"(tile));
    __builtin_assume(__isGlobal(tile));
    const unsigned short* p = tile + 4 * threadIdx.x;
    ushort4 v;
    if ((TestsAddress ? size_t(tile) : n) & 7) v = make_ushort4(p[0], p[1], p[2], p[3]);
    else v = *(const ushort4*)p;
    y[at / 4 + threadIdx.x] = v.x * v.y + v.z * v.w;
  }
}
KERNEL narrow_access__none_odd_tile(int* y, const unsigned short* x, int n) { tiles<true>(y, x, n); }
KERNEL narrow_access__odd_count(int* y, const unsigned short* x, int n) { tiles<false>(y, x, n); }

KERNEL atomic_loop__scatter(__half2* y, const __half2* x, const int* at) { atomicAdd(y + at[AT], x[AT]); }
KERNEL atomic_loop__scatter_all(__half2* y, const __half2* x, const int* at, int n) { STRIDE(i, n) atomicAdd(y + at[i], x[i]); }
KERNEL atomic_loop__hint_old_value(__half2* y, __half2* x, const int* at) { x[AT] = atomicAdd(y + at[AT], x[AT]); }
KERNEL atomic_loop__hint_one_lane(__half2* y, const __half2* x) { if (threadIdx.x == 0) atomicAdd(y, x[blockIdx.x]); }
KERNEL atomic_loop__hint_after_the_loop(__half2* y, const __half2* x, int n) {
  __half2 sum = {};
  STRIDE(i, n) sum += x[i] * x[i];
  atomicAdd(y + threadIdx.x, sum);
}

KERNEL constant_divergent__parameter(int* y, Lengths lengths) { y[AT] *= lengths.of[threadIdx.x]; }
KERNEL constant_divergent__hint_staged(int* y, Lengths lengths) {
  __shared__ int s[32];
  if (threadIdx.x < 32) s[threadIdx.x] = lengths.of[threadIdx.x];
  __syncthreads();
  y[AT] = s[y[AT] & 31];
}

KERNEL serial_loads__hint_recurrence(float* y, int lag) {
  for (int j = 0; j < 8; ++j) y[j * 4096 + AT] = 2 * y[(j - lag) * 4096 + AT];
}

KERNEL serial_loads__hint_scattered_updates(float* y, const int* at) {
  for (int j = 0; j < 8; ++j) y[at[j * 4096 + AT]] += 1;
}

template <int Length> __device__ __forceinline__ void reversed(float* y, int n) {
  float table[Length];
  ROLLED for (int i = 0; i < n; ++i) table[i] = y[i * 4096 + AT];
  ROLLED for (int i = 0; i < n; ++i) y[i * 4096 + AT] = table[n - 1 - i];
}
KERNEL local_memory__fits_in_registers(float* y, int n) { reversed<64>(y, n); }
KERNEL local_memory__hint_beyond_registers(float* y, int n) { reversed<244>(y, n); }

template <bool FromMatrix> __device__ __forceinline__ void crossed_operands(float4* y, uint2 b, int n) {
  __shared__ uint4 tile[1024];
  tile[threadIdx.x] = ((uint4*)y)[threadIdx.x];
  __syncwarp();
  float4 c = {};
  ROLLED for (int k = 0; k < n; ++k) {
    uint4 a, *row = tile + 32 * k + threadIdx.x;
    if (FromMatrix)
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w) : "r"(unsigned(__cvta_generic_to_shared(row))));
    else a = *row;
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w) : "r"(a.w), "r"(a.z), "r"(a.y), "r"(a.x), "r"(b.x), "r"(b.y));
  }
  y[threadIdx.x] = c;
}
KERNEL operand_copies__ldmatrix(float4* y, uint2 b, int n) { crossed_operands<true>(y, b, n); }
KERNEL operand_copies__hint_plain_loads(float4* y, uint2 b, int n) { crossed_operands<false>(y, b, n); }

KERNEL uncoalesced__run_time_chunks(float* __restrict__ y, const float* __restrict__ x, int n, int chunk) {
  for (int i = AT * chunk, end = min(n, i + chunk); i < end; ++i) y[i] = 2 * x[i];
}

KERNEL contended_atomic__hint_tail(float* total, const float* x, int n) {
  float v = x[AT];
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  if (threadIdx.x % 32 == 0) atomicAdd(total, v);
  if (int(AT) < n % 4) atomicAdd(total, x[n - 1 - AT]);
}

KERNEL uncoalesced__field_by_row(float* y) { y[AT * 9 + threadIdx.y] *= 2; }

KERNEL local_memory__written_object(float* y, const int* at, float a, float b, float c, float d) {
  float object[12] = {a, b, c, d};
  for (int i = 0; i < 4; ++i) object[at[i]] = y[AT + 1024 * i];
  y[AT] = object[at[4]];
}

struct Quantised { float scale; int words[8]; };
template <bool IsWhole> __device__ void of_blocks(float* y, const Quantised* x, int n) {
  float sum = 0;
#pragma unroll 1
  for (int k = threadIdx.x / 2; k < n; k += 64) {
    const int* own = x[k].words + threadIdx.x % 2 * 2;
    int dot = IsWhole ? __dp4a(own[0], own[4], __dp4a(own[1], own[5], 0)) : own[0];
    sum += x[k].scale * dot;
  }
  y[AT] = sum;
}
KERNEL uncoalesced__hint_two_lanes_for_a_record(float* y, const Quantised* x, int n) { of_blocks<true>(y, x, n); }
KERNEL uncoalesced__part_of_a_shared_record(float* y, const Quantised* x, int n) { of_blocks<false>(y, x, n); }

KERNEL uncoalesced__transposing_loop(float* y, const float* x, int points, int features) {
  if (AT < points) for (int i = 0; i < features; ++i) y[AT + points * i] = x[AT * features + i];
}

KERNEL uncoalesced__swapped_in_place(float* a, const float* factors, int n) {
  int x = AT, y = blockIdx.y * blockDim.y + threadIdx.y;
  a[n * x + y] -= factors[x];
}

KERNEL stray_fp64__pixel(float* y, const unsigned char* x) { y[AT] = x[AT] / 255.0; }

KERNEL stray_fp64__hint_wide_integer(float* y, const int* x) { y[AT] = x[AT] / 255.0; }

KERNEL stray_fp64__reciprocal(float* x) { x[AT] = 1.0 / x[AT] * double(x[0]); }

KERNEL stray_fp64__none_variance(float* y, const float* sums, const float* squares, int n) {
  double mean = double(sums[AT]) / n;
  y[AT] = double(squares[AT]) / n - mean * mean;
}

KERNEL division__wide_product(float* y, const float* x, size_t total, size_t parts) { y[AT] = x[AT * total / parts]; }

KERNEL division__wide_indices(long* y, long n, long w) {
  ROLLED for (long i = AT; i < n; i += 4096) y[i] = i / w;
}
KERNEL division__hint_wide_data(long* y, long n, long w) {
  ROLLED for (long i = AT; i < n; i += 4096) y[i] /= w;
}

KERNEL division__counted(int* counts, int n, int w) {
  ROLLED for (int i = AT; i < n; i += 4096) atomicAdd(counts + i / w / w, 1);
}
KERNEL division__hint_tickets(int* counts, int* y, int n, int w) {
  ROLLED for (int i = AT; i < n; i += 4096) y[i] = atomicAdd(counts + i / w / w, 1);
}

#define BEFORE_THE_WAIT(what, early)                                                              \
  KERNEL load_before_wait__##what(float* y, const float* p, float beta, bool is_on_device) {      \
    early;                                                                                        \
    cudaGridDependencySynchronize();                                                              \
    y[AT] *= beta;                                                                                \
  }
BEFORE_THE_WAIT(hint_scalar_by_flag, if (is_on_device) beta = *p)
BEFORE_THE_WAIT(hint_scalars_by_flag, if (is_on_device) beta = some_work<40>(p[0] + p[1]))
BEFORE_THE_WAIT(scalar, beta = *p)
BEFORE_THE_WAIT(scalar_unless_null, if (p) beta = *p)
BEFORE_THE_WAIT(scalar_after_an_exit, if (!is_on_device) return; beta = *p)
BEFORE_THE_WAIT(scalar_by_thread, if (threadIdx.x < 7) beta = *p)
BEFORE_THE_WAIT(row_by_flag, if (is_on_device) beta = p[blockIdx.x])

// Whole vectors go one way, and the rest go element by element.
template <int Width> __device__ __forceinline__ void halved(short* y, const short* x, int n, bool is_rest) {
  int first = AT * 8;
  if (is_rest) {
    _Pragma("unroll 4") for (int i = first; i < min(n, first + Width); ++i) y[i] = x[i] / 2;
  } else ((uint4*)y)[AT] = ((const uint4*)x)[AT];
}
KERNEL uncoalesced__none_tail(short* y, const short* x, int n) { halved<1 << 20>(y, x, n, AT * 8 + 8 > n); }
KERNEL uncoalesced__hint_odd_size(short* y, const short* x, int n) { halved<1 << 20>(y, x, n, n % 8); }

template <bool HasVectors> __device__ __forceinline__ void rows(float* y, const float* x, int pitch) {
  if (HasVectors && pitch == 1) ((float4*)y)[AT] = ((const float4*)x)[AT];
  else for (int j = 0; j < 4; ++j) y[j * pitch + AT] = 2 * x[j * pitch + AT];
}
KERNEL serial_loads__no_vectors(float* y, const float* x, int pitch) { rows<false>(y, x, pitch); }
KERNEL serial_loads__hint_beside_vectors(float* y, const float* x, int pitch) { rows<true>(y, x, pitch); }

KERNEL narrow_access__none_odd_line(float* y, const float* x) {
  if (size_t(x) % 64 == 0) y[AT] = ((const float4*)x)[AT].x * ((const float4*)x)[AT].w;
  else y[AT + 1] = x[4 * AT] * x[4 * AT + 1] + x[4 * AT + 2] * x[4 * AT + 3];
}

KERNEL uncoalesced__hint_elements(char* __restrict__ y, const char* __restrict__ x, int size) {
  char any = 0;
  ROLLED for (int j = 0; j < size; ++j) any |= x[AT * size + j];
  y[AT] = any;
}

KERNEL uncoalesced__none_narrow_rows(float* y, int n) { y[(blockIdx.x * 8 + threadIdx.x) * n + threadIdx.y] = 0; }

struct Layout { int sizes[8], strides[8]; };
KERNEL division__hint_dimensions(float* y, const __grid_constant__ Layout layout, int rank) {
  int i = AT, offset = 0;
  ROLLED for (int d = 0; d < rank; ++d) offset += i % layout.sizes[d] * layout.strides[d], i /= layout.sizes[d];
  y[offset] = 0;
}

KERNEL division__hint_border(float* y, const float* x, int n, int taps) {
  float v = 0;
  ROLLED for (int j = 0; j < taps; ++j) {
    int i = AT + j;
    if (i >= n) i = i % n + i % taps;
    v += x[i];
  }
  y[AT] = v;
}
KERNEL division__within_bounds(float* y, const float* x, int n, int w) {
  ROLLED for (int j = 0; j < 64; ++j)
    if (int i = j * 4096 + AT; i < n) y[i] = x[i % w];
}

struct Point { int of[48]; };
KERNEL local_memory__changed_parameter(float* y, Point point, const int* axes) {
  for (int i = 0; i < 4; ++i) point.of[axes[i]] = y[AT + 1024 * i];
  y[AT] = point.of[AT & 31];
}

// Each lane fills its own 16 bytes, and no padding of such pieces spreads the halves over the banks.
template <bool IsCopied> __device__ __forceinline__ void fill_pieces(uint4* y, const short* x, int n) {
  __shared__ uint4 tile[128];
  ROLLED for (int i = 0; i < n; ++i) {
    for (int j = 0; j < 8; ++j) ((volatile short*)tile)[8 * threadIdx.x + j] = i + j;
    __syncthreads();
    if (!IsCopied) y[i * 128 + threadIdx.x] = tile[threadIdx.x ^ 1];
    else if (threadIdx.x == 0)
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 2048;"
                   ::"l"(y + i * 128), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
    if (IsCopied) y[0] = tile[threadIdx.x];
    __syncthreads();
  }
}
KERNEL bank_conflict__pieces(uint4* y, const short* x, int n) { fill_pieces<false>(y, x, n); }
KERNEL bank_conflict__hint_copied_pieces(uint4* y, const short* x, int n) { fill_pieces<true>(y, x, n); }

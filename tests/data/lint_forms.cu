// Other forms of lint's faults, and healthy code that looks like them. A kernel named CHECK__what
// has that finding. One named quiet__what has none.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cstdio>

#define KERNEL extern "C" __global__ void
#define BOUNDED(threads) extern "C" __global__ void __launch_bounds__(threads)
#define AT (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL slow_convert__integer_clamp(char4* y, const float4* x, float s) {
  auto byte = [=](float v) { return (signed char)max(-128, min(127, __float2int_rn(v * s))); };
  float4 v = x[AT];
  y[AT] = make_char4(byte(v.x), byte(v.y), byte(v.z), byte(v.w));
}
KERNEL slow_convert__plain_cast(char4* y, const float4* x) {
  float4 v = x[AT];
  y[AT] = make_char4(v.x, v.y, v.z, v.w);
}
KERNEL slow_convert__one_on_each_trip(signed char* __restrict__ y, const float* x, int n) {
#pragma unroll 1
  for (int i = AT; i < n; i += 4096) y[i] = fminf(fmaxf(rintf(x[i]), -127.f), 127.f);
}
KERNEL slow_convert__saturated_colour(unsigned* y, const float4* x) {
  auto byte = [](float v) { return unsigned(__saturatef(v) * 255); };
  float4 v = x[AT];
  y[AT] = byte(v.w) << 24 | byte(v.z) << 16 | byte(v.y) << 8 | byte(v.x);
}
KERNEL quiet__ten_bits_of_colour(unsigned* y, const float4* x) {
  auto channel = [](float v) { return unsigned(__saturatef(v) * 1023); };
  float4 v = x[AT];
  y[AT] = channel(v.z) << 20 | channel(v.y) << 10 | channel(v.x);
}
KERNEL slow_convert__through_a_long(char4* y, const float4* x) {
  auto byte = [](float v) { return (signed char)max(-128, min(127, int(lrintf(v)))); };
  float4 v = x[AT];
  y[AT] = make_char4(byte(v.x), byte(v.y), byte(v.z), byte(v.w));
}
KERNEL quiet__conversion_to_an_index(float* y, const float2* x, const float* table) {
  float2 v = x[AT];
  y[AT] = table[int(v.x)] + table[int(v.y)];
}

KERNEL stray_fp64__comparison(float* x) { x[AT] = x[AT] > 0.1 ? 1.f : 2.f; }
KERNEL stray_fp64__compared_product(float* x) { x[AT] = x[AT] * 0.3 > 0.1 ? 1.f : 2.f; }
KERNEL stray_fp64__division(float* x) { x[AT] = 1.0 / (1.0 + expf(-x[AT]) * 0.3); }
KERNEL stray_fp64__sine(float* x) { x[AT] = sin(x[AT] * 3.14159265358979); }
KERNEL quiet__sinf(float* x) { x[AT] = sinf(x[AT]) + cosf(2 * x[AT]) + fmodf(x[AT], x[0]); }
KERNEL quiet__double_sum(float* y, const float* __restrict__ x, int n) {
  double sum = 0;
  for (int i = 0; i < n; ++i) sum += x[i * 1024 + AT];
  y[AT] = sum * 0.1;
}
KERNEL quiet__double_data(float* y, const double* w) { y[AT] = y[AT] * w[AT] + 0.1; }

KERNEL division__signed_remainder(int* __restrict__ y, int n, int d) {
  for (int i = AT; i < n; i += 4096) y[i] = i % d;
}
KERNEL quiet__division_by_a_constant(int* y, int n, int d) {
  int row = AT / d;
#pragma unroll 1
  for (int i = AT; i < n; i += 4096) y[i] = i / 7 + row;
}

KERNEL quiet__printf(float* x, int a, int b, int c, int d) { printf("%d %d %d %d", a, b, c, d); }
KERNEL empty_kernel__guard(float* x) {
#if __CUDA_ARCH__ < 700
  x[AT] = 1;
#endif
}
KERNEL empty_kernel__dependent_launch(float* x) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}
KERNEL empty_kernel__bounds_then_trap(float* x, int n) {
  if (AT < n) __trap();
}
__global__ void quiet__meant_to_be_empty() {}

BOUNDED(128) divergent_barrier__in_a_loop(float* x, int n) {
  __shared__ float tile[128];
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += 128) {
    __syncthreads();
    tile[threadIdx.x] = x[i];
    __syncthreads();
    x[i] = tile[127 - threadIdx.x];
  }
  x[n + threadIdx.x] = 0;
}
BOUNDED(128) quiet__early_exit(float* x, int n) {
  __shared__ float tile[128];
  if (AT >= n) return;
  tile[threadIdx.x] = x[AT];
  __syncthreads();
  x[AT] = tile[127 - threadIdx.x];
}
BOUNDED(256) quiet__named_barrier(float* x) {
  __shared__ float tile[128];
  if (threadIdx.x < 128) {
    tile[threadIdx.x] = x[AT];
    asm volatile("bar.sync 1, 128;" ::: "memory");
    x[AT] = tile[127 - threadIdx.x];
  }
  x[AT + 4096] = 1;
}

BOUNDED(128) shared_race__no_second_barrier(float* x, int n) {
  __shared__ float tile[128];
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    tile[threadIdx.x] = x[128 * i + threadIdx.x];
    __syncthreads();
    sum += tile[127 - threadIdx.x];
  }
  x[threadIdx.x] = sum;
}
BOUNDED(128) shared_race__reduction(float* x) {
  __shared__ float sums[4];
  float v = x[AT];
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = v;
  if (threadIdx.x == 0) x[blockIdx.x] = sums[0] + sums[1] + sums[2] + sums[3];
}
BOUNDED(128) shared_race__wait_after_the_barrier(float4* y, const float4* x) {
  __shared__ float4 tile[128];
  __pipeline_memcpy_async(tile + threadIdx.x, x + AT, 16);
  __pipeline_commit();
  __syncthreads();
  __pipeline_wait_prior(0);
  y[AT] = tile[127 - threadIdx.x];
}
template <bool Barrier>
__device__ void tree_sum(float* x) {
  __shared__ float sums[256];
  sums[threadIdx.x] = x[AT];
  __syncthreads();
  for (int half = blockDim.x / 2; half; half /= 2) {
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    if (Barrier) __syncthreads();
  }
  if (threadIdx.x == 0) x[blockIdx.x] = sums[0];
}
BOUNDED(256) shared_race__tree(float* x) { tree_sum<false>(x); }
BOUNDED(256) quiet__tree(float* x) { tree_sum<true>(x); }
BOUNDED(256) bank_conflict__interleaved_tree(float* x) {
  __shared__ float sums[256];
  sums[threadIdx.x] = x[AT];
  for (unsigned step = 1; step < blockDim.x; step *= 2) {
    __syncthreads();
    unsigned at = 2 * step * threadIdx.x;
    if (at < blockDim.x) sums[at] += sums[at + step];
  }
  if (threadIdx.x == 0) x[blockIdx.x] = sums[0];
}
BOUNDED(128) quiet__within_a_warp(float* x) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[AT];
  __syncwarp();
  x[AT] = tile[threadIdx.x ^ 31];
}

template <int InFlight>
__device__ void two_stages(float4* y, const float4* x, int n) {
  __shared__ float4 tile[2][128];
  float sum = 0;
  __pipeline_memcpy_async(&tile[0][threadIdx.x], x + threadIdx.x, 16);
  __pipeline_commit();
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    __pipeline_memcpy_async(&tile[~i & 1][threadIdx.x], x + 128 * (i + 1) + threadIdx.x, 16);
    __pipeline_commit();
    __pipeline_wait_prior(InFlight);
    __syncthreads();
    float4 v = tile[i & 1][127 - threadIdx.x];
    sum += v.x * v.y + v.z * v.w;
    __syncthreads();
  }
  y[threadIdx.x] = {sum, 0, 0, 0};
}
BOUNDED(128) async_not_awaited__lax_wait(float4* y, const float4* x, int n) { two_stages<2>(y, x, n); }
BOUNDED(128) quiet__double_buffer(float4* y, const float4* x, int n) { two_stages<1>(y, x, n); }

KERNEL narrow_access__halves(__half* y, const __half* __restrict__ x) {
  y[2 * AT] = x[2 * AT + 1], y[2 * AT + 1] = x[2 * AT];
}
KERNEL quiet__three_floats(float* y, const float* x) {
  y[AT] = x[3 * AT] + x[3 * AT + 1] + x[3 * AT + 2];
}
KERNEL serial_loads__sum_in_memory(float* y, const float* x, int n) {
  for (int i = 0; i < n; ++i) y[AT] += x[1024 * i + AT];
}
KERNEL generic_access__global(float* x) {
  *reinterpret_cast<float*>(reinterpret_cast<size_t>(x + AT) & ~size_t(3)) = 1;
}
KERNEL quiet__either_space(float* x, int shared) {
  __shared__ float tile[1024];
  float* p = shared ? tile : x;
  p[threadIdx.x] = x[AT];
  __syncthreads();
  x[AT] = p[threadIdx.x ^ 1];
}
KERNEL uncoalesced__a_row_each(float* y, const float* __restrict__ x, int n) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += x[AT * n + i];
  y[AT] = sum;
}
KERNEL uncoalesced__transpose(float* y, const float* x, int n) {
  int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 8 + threadIdx.y;
  y[column * n + row] = x[row * n + column];
}
KERNEL quiet__a_stride_that_may_be_one(float* x, int stride) { x[AT * stride] = 1; }

KERNEL atomic_loop__double(double* sum, double v) {
  auto* word = reinterpret_cast<unsigned long long*>(sum);
  unsigned long long seen = *word, expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, __double_as_longlong(v + __longlong_as_double(expected)));
  } while (seen != expected);
}
KERNEL quiet__float_maximum(int* word, float v) {
  int seen = *word, expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, __float_as_int(fmaxf(v, __int_as_float(expected))));
  } while (seen != expected);
}
KERNEL quiet__the_librarys_atomics(float* x, __half* h) {
  __shared__ float sums[1024];
  atomicAdd(sums + threadIdx.x, x[AT]);
  __syncthreads();
  atomicAdd(h + AT, __float2half(sums[0]));
}

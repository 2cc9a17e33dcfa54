// Findings that their source adds to: a cure that is there already, or an array's declaration.
#include <cuda_fp16.h>

#define TILE 32
#define BOUNDED(threads) __launch_bounds__(threads)
struct Terms { float of[256]; };

extern "C" __global__ void BOUNDED(1024) by_a_macro(float* x) {
  __shared__ float other[64], tile[TILE][TILE];
  unsigned row = threadIdx.x / 32, lane = threadIdx.x % 32;
  tile[row][lane] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[lane][row];
}
extern "C" __global__ void BOUNDED(1024) of_halves(__half* x) {
  __shared__ __half halves[32][64];
  unsigned row = threadIdx.x / 32, lane = threadIdx.x % 32;
  halves[row][lane] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = halves[lane][row];
}
extern "C" __global__ void BOUNDED(1024) padded_too_much(float* x) {
  __shared__ float wide[32][TILE + 4];
  unsigned row = threadIdx.x / 32, lane = threadIdx.x % 32;
  wide[row][lane] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = wide[lane][row];
}
extern "C" __global__ void BOUNDED(1024) flat(float* x) {
  __shared__ float words[1024];
  words[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = words[threadIdx.x % 32 * 32 + threadIdx.x / 32];
}
extern "C" __global__ void BOUNDED(128) made_a_vector(float4* y, const float* x) {
  const float* p = x + 4 * threadIdx.x;
  y[threadIdx.x] = make_float4(p[0], p[1], p[2], p[3]);
}
extern "C" __global__ void BOUNDED(128) two_shorts(int* y, const short* x) {
  y[threadIdx.x] = x[2 * threadIdx.x] * x[2 * threadIdx.x + 1];
}
extern "C" __global__ void BOUNDED(128) eight_bytes(char* y, int first) {
  for (int i = 0; i < 8; ++i) y[8 * threadIdx.x + i] = first + i;
}
extern "C" __global__ void BOUNDED(128) unrolled_in_vain(float* x, int n) {
  float v[100] = {};
#pragma unroll
  for (int i = 0; i < n; ++i) v[i] = x[128 * i + threadIdx.x];
  x[threadIdx.x] = v[0] + v[99];
}
__device__ __noinline__ float term(const Terms& terms, int n) { return terms.of[n]; }
extern "C" __global__ void BOUNDED(128) copied(float* x, const __grid_constant__ Terms given, int n) {
  Terms terms = given;
  x[threadIdx.x] = term(terms, n);
}
extern "C" __global__ void BOUNDED(128) copied_and_changed(float* x, Terms terms, int n) {
  terms.of[5] = x[0];
  float* first = terms.of;
  asm("" : "+l"(first));
  x[threadIdx.x] = first[n];
}
extern "C" __global__ void BOUNDED(128) by_a_constant(float* x) {
  x[threadIdx.x] = x[threadIdx.x] * 2.f * M_PI;
}
extern "C" __global__ void BOUNDED(128) written_later(float* y, float* x) {
  for (int i = 0; i < 4; ++i) y[i * 128 + threadIdx.x] = 2 * x[i * 128 + threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = 0;
}
extern "C" __global__ void BOUNDED(128) past_the_cache(float* __restrict__ y, float* __restrict__ x) {
  for (int i = 0; i < 4; ++i) y[i * 128 + threadIdx.x] = 2 * __ldlu(x + i * 128 + threadIdx.x);
}
extern "C" __global__ void BOUNDED(128) long_remainder(long long* x, long long d) { x[threadIdx.x] %= d; }
extern "C" __global__ void BOUNDED(128) long_stride(float* y, const float* x, long n, long step) {
  float sum = 0;
#pragma unroll 4
  for (long i = threadIdx.x; i < n; i += step) sum += x[i];
  y[threadIdx.x] = sum;
}
extern "C" __global__ void BOUNDED(128) own_quarter(int* y, int n, int d) {
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += 128) y[i] = i / d & 3;
}
extern "C" __global__ void BOUNDED(1024) spilling(float* x, int steps) {
  float v[72];
  for (int j = 0; j < 72; ++j) v[j] = x[j * 1024 + threadIdx.x];
#pragma unroll 1
  for (int i = 0; i < steps; ++i)
    for (float& each : v) each = each * each + 0.25f;
  for (int j = 0; j < 72; ++j) x[j * 1024 + threadIdx.x] = v[j];
}

constexpr int NOTHING = 0;
extern "C" __global__ void BOUNDED(1024) padded_by_nothing(float* x) {
  __shared__ float bare[32][32 + NOTHING];
  unsigned row = threadIdx.x / 32, lane = threadIdx.x % 32;
  bare[row][lane] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = bare[lane][row];
}
using Element = float;
struct Side { static const int n = 32; };
extern "C" __global__ void BOUNDED(1024) of_any_type(Element* x) {
  __shared__ Element cells[Side::n][Side::n];
  unsigned row = threadIdx.x / 32, lane = threadIdx.x % 32;
  cells[row][lane] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = cells[lane][row];
}
extern "C" __global__ void BOUNDED(1024) one_of_two(float* x) {
  __shared__ float left[32][32], right[32][32];
  unsigned row = threadIdx.x / 32, lane = threadIdx.x % 32;
  left[row][lane] = x[threadIdx.x], right[row][lane] = x[1024 + threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = left[row][lane ^ 1] * right[lane][row];
}

// A warp spans two rows of this block, so only a row that ends where the next starts is free.
extern "C" __global__ void __block_size__((16, 16, 1)) with_a_halo(float* x) {
  __shared__ float grid[18][18];
  int a = threadIdx.x + 1, b = threadIdx.y + 1;
  grid[b][a] = x[b * 32 + a];
  __syncthreads();
  x[b * 32 + a] = grid[b - 1][a] + grid[b + 1][a] + grid[b][a - 1] + grid[b][a + 1];
}
extern "C" __global__ void BOUNDED(256) within_a_row(float* x) {
  constexpr int Rows = 8, Width = 128;
  __shared__ float first[Rows][Width], second[Rows][Width];
  first[0][threadIdx.x] = second[0][threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = first[0][threadIdx.x] * second[0][threadIdx.x % 32 * 4];
}
extern "C" __global__ void BOUNDED(128) pack_of_pairs(half2* sums, const half2* x) {
  struct alignas(16) Pairs { half2 v[4]; };
  Pairs pairs = reinterpret_cast<const Pairs*>(x)[threadIdx.x];
  sums[threadIdx.x] = pairs.v[0] + pairs.v[1] + pairs.v[2] + pairs.v[3];
}

// Each claim's name says how it must end: true_, false_ or undecided_.
#include <cuda_pipeline_primitives.h>
#include <mma.h>

extern "C" __global__ void gemm(float* c, const float* a, const float* b, int n) {
  int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

template <bool WAITS, bool BACKWARDS>
__device__ void tiled(float* c, const float* a, const float* b, int n) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int first = 0; first < n; first += 16) {
    left[y][x] = a[row * n + first + x];
    right[y][x] = b[(first + y) * n + column];
    __syncthreads();
    for (int i = 0; i < 16; ++i) {
      int k = BACKWARDS ? 15 - i : i;
      sum += right[k][x] * left[y][k];
    }
    if (WAITS) __syncthreads();
  }
  c[row * n + column] = sum;
}

// sass: proves gemm with problems.py:matrices
extern "C" __global__ void true_tiles(float* c, const float* a, const float* b, int n) {
  tiled<true, false>(c, a, b, n);
}

// The launch's own data are small whole numbers, for which the order does not matter.
// sass: proves gemm with problems.py:matrices
extern "C" __global__ void false_order(float* c, const float* a, const float* b, int n) {
  tiled<true, true>(c, a, b, n);
}

extern "C" __global__ void reverse(float* y, const float* x) { y[threadIdx.x] = x[63 - threadIdx.x]; }

// Each warp reads what the other wrote. In the emulator's order that gives the right result.
// sass: proves reverse with problems.py:vector
extern "C" __global__ void undecided_race(float* y, const float* x) {
  __shared__ volatile float held[64];
  held[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = held[63 - threadIdx.x];
  if (threadIdx.x >= 32) held[threadIdx.x] = 0;
}

// sass: proves reverse with problems.py:vector
extern "C" __global__ void false_for_one_value(float* y, const float* x) {
  float v = x[63 - threadIdx.x];
  y[threadIdx.x] = threadIdx.x == 37 && v + 1 == 1234.5f ? 0 : v;
}

// sass: proves reverse with problems.py:vector
extern "C" __global__ void false_by_a_missing_store(float* y, const float* x) {
  if (threadIdx.x != 63) y[threadIdx.x] = x[63 - threadIdx.x];
}

extern "C" __global__ void ordered_sum(float* y, const float* x) {
  if (threadIdx.x == 0)
    for (int i = 0; i < 64; ++i) y[0] += x[i];
}

// sass: proves ordered_sum with problems.py:vector
extern "C" __global__ void undecided_atomics(float* y, const float* x) {
  atomicAdd(y, x[threadIdx.x]);
}

template <class Layout> __device__ void product(float* c, const half* a, const half* b) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, Layout> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c, sum, 16, mem_row_major);
}

extern "C" __global__ void mma(float* c, const half* a, const half* b) {
  product<nvcuda::wmma::row_major>(c, a, b);
}

// sass: proves mma with problems.py:halves
extern "C" __global__ void true_transposed_twice(float* c, const half* a, const half* b) {
  __shared__ __align__(32) half transposed[256];
  for (int i = threadIdx.x; i < 256; i += 32) transposed[i % 16 * 16 + i / 16] = a[i];
  __syncthreads();
  product<nvcuda::wmma::col_major>(c, transposed, b);
}

// sass: proves mma with problems.py:halves
extern "C" __global__ void false_transposed(float* c, const half* a, const half* b) {
  product<nvcuda::wmma::col_major>(c, a, b);
}

// Two stages of cp.async. The first is read once all but PENDING groups have arrived.
template <int PENDING, bool MEETS> __device__ void staged(float* y, const float* x) {
  __shared__ float held[64];
  int t = threadIdx.x;
  if (t < 32) __pipeline_memcpy_async(&held[t], &x[t], 4);
  __pipeline_commit();
  if (t >= 32) __pipeline_memcpy_async(&held[t], &x[t], 4);
  __pipeline_commit();
  if (!MEETS) __syncthreads();
  __pipeline_wait_prior(PENDING);
  if (MEETS) __syncthreads();
  y[t] = held[63 - t];
}

// sass: proves reverse with problems.py:vector
extern "C" __global__ void true_copies(float* y, const float* x) { staged<0, true>(y, x); }

// sass: proves reverse with problems.py:vector
extern "C" __global__ void undecided_short_wait(float* y, const float* x) { staged<1, true>(y, x); }

// Each warp awaits its own copies, but not those of the other.
// sass: proves reverse with problems.py:vector
extern "C" __global__ void undecided_late_wait(float* y, const float* x) { staged<0, false>(y, x); }

// The GPU may run either side of the branch last.
__device__ __noinline__ void put(volatile float* place, float value) { *place = value; }
extern "C" __global__ void first_value(float* y, const float* x) { y[0] = x[0]; }

// sass: proves first_value with problems.py:vector
extern "C" __global__ void undecided_divergent_stores(volatile float* y, const float* x) {
  if (threadIdx.x == 1) {
    put(y, x[0]);
  } else if (threadIdx.x == 0) {
    put(y, x[0]);
    put(y, 1);
    put(y, x[0]);
  }
}

// With no floating-point input, the integers vary.
extern "C" __global__ void halve(int* y, const int* x) { y[threadIdx.x] = x[threadIdx.x] / 2; }

// sass: proves halve with problems.py:integers
// sass: proves halve
extern "C" __global__ void false_shift(int* y, const int* x) { y[threadIdx.x] = x[threadIdx.x] >> 1; }

// sass: proves halve with problems.py:integers
// sass: proves halve
extern "C" __global__ void true_shift(int* y, const int* x) {
  int v = x[threadIdx.x];
  y[threadIdx.x] = (v < 0 ? v + 1 : v) >> 1;
}

extern "C" __global__ void scale(float* y, const float* x, int n) {
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = 2 * x[i];
}

template <int LAST> __device__ void add_to_itself(float* y, const float* x, int n) {
#pragma unroll 1
  for (int i = threadIdx.x, trip = 0; i < n && trip != LAST; i += blockDim.x, ++trip)
    y[i] = x[i] + x[i];
}

// It stops after 6 trips, which is past those that are followed unless the directive says so.
// sass: proves scale
extern "C" __global__ void undecided_trips(float* y, const float* x, int n) { add_to_itself<6>(y, x, n); }

// sass: proves scale up to 3 trips
extern "C" __global__ void true_for_three_trips(float* y, const float* x, int n) { add_to_itself<6>(y, x, n); }

// sass: proves scale up to 3 trips
extern "C" __global__ void false_in_a_third_trip(float* y, const float* x, int n) { add_to_itself<2>(y, x, n); }


// A guard that lets one thread too many through, where that thread may seem to change nothing.
extern "C" __global__ void clear(int* y, int n) { if (int(threadIdx.x) < n) y[threadIdx.x] = 0; }

// sass: proves clear
extern "C" __global__ void false_clear(int* y, int n) { if (int(threadIdx.x) <= n) y[threadIdx.x] = 0; }

extern "C" __global__ void cap(float* y, int n) {
  if (int(threadIdx.x) < n) y[threadIdx.x] = fminf(y[threadIdx.x], 6);
}

// sass: proves cap
extern "C" __global__ void false_cap(float* y, int n) {
  if (int(threadIdx.x) <= n) y[threadIdx.x] = fminf(y[threadIdx.x], 6);
}

// A store may be left out where it would change nothing.
extern "C" __global__ void floor_at_zero(int* y) { y[threadIdx.x] = max(y[threadIdx.x], 0); }

// sass: proves floor_at_zero
extern "C" __global__ void true_stores_only_changes(int* y) { if (y[threadIdx.x] < 0) y[threadIdx.x] = 0; }

// sass: proves true_stores_only_changes
extern "C" __global__ void undecided_stores_more(int* y) { y[threadIdx.x] = max(y[threadIdx.x], 0); }

extern "C" __global__ void axpy(float* y, const float* x, float a) { y[threadIdx.x] += a * x[threadIdx.x]; }

// sass: proves axpy
extern "C" __global__ void false_skips_zero(float* y, const float* x, float a) {
  if (a != 0) y[threadIdx.x] += a * x[threadIdx.x];
}

// sass: proves false_skips_zero
extern "C" __global__ void false_adds_zero(float* y, const float* x, float a) { y[threadIdx.x] += a * x[threadIdx.x]; }

// They differ only where a value lies halfway between two codes.
template <float (*ROUND)(float)> __device__ void quantise_by(float* y, const float* x) {
  float most = fmaxf(0, fabsf(x[threadIdx.x]));
  for (int step = 16; step; step /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, step));
  y[threadIdx.x] = ROUND(x[threadIdx.x] / (most / 127));
}

extern "C" __global__ void quantise(float* y, const float* x) { quantise_by<roundf>(y, x); }

// sass: proves quantise with problems.py:vector
extern "C" __global__ void false_for_ties(float* y, const float* x) { quantise_by<rintf>(y, x); }

// They differ only if the whole row is masked.
__device__ void less_the_most(float* y, const float* x, float most) {
  for (int i = 0; i < 64; ++i) most = fmaxf(most, x[i]);
  y[threadIdx.x] = __expf(x[threadIdx.x] - most);
}

extern "C" __global__ void exponentials(float* y, const float* x) { less_the_most(y, x, -INFINITY); }

// sass: proves exponentials with problems.py:vector
extern "C" __global__ void false_for_a_whole_row(float* y, const float* x) { less_the_most(y, x, -1e30f); }

// Each block differs, and the launch as a whole may not.
extern "C" __global__ void twice(float* y, const float* x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = 2 * x[i];
}

// sass: proves twice
extern "C" __global__ void undecided_blocks_reversed(float* y, const float* x) {
  int i = (gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x;
  y[i] = 2 * x[i];
}

// sass: proves twice
extern "C" __global__ void false_blocks_left_out(float* y, const float* x) {
  int i = blockIdx.x / 2 * blockDim.x + threadIdx.x;
  y[i] = 2 * x[i];
}

extern "C" __global__ void fill(int* y, size_t n) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 1;
}

// sass: proves fill
extern "C" __global__ void undecided_index_overflows(int* y, size_t n) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 1;
}

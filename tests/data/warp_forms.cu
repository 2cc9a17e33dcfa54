// Reductions and atomics across a warp. A kernel's name says which check must find it, or is quiet.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void __launch_bounds__(128)
#define STEPS(from) _Pragma("unroll") for (int d = from; d; d /= 2)
#define REDUCE(name, T, from, step) \
  KERNEL name(T* y, const T* x) { T v = x[threadIdx.x]; STEPS(from) step; y[threadIdx.x] = v; }
#define XOR __shfl_xor_sync(~0u, v, d)

REDUCE(warp_reduce__sum, int, 16, v += XOR)
REDUCE(warp_reduce__greatest, int, 16, v = max(v, XOR))
REDUCE(warp_reduce__least_unsigned, unsigned, 16, v = min(v, XOR))
REDUCE(warp_reduce__by_comparing, int, 16, { int o = XOR; v = o > v ? o : v; })
REDUCE(warp_reduce__any_bit, unsigned, 16, v |= XOR)
REDUCE(warp_reduce__all_bits, unsigned, 16, v &= XOR)
REDUCE(warp_reduce__parity, unsigned, 16, v ^= XOR)
REDUCE(warp_reduce__rising, int, 16, v += __shfl_xor_sync(~0u, v, 16 / d))
REDUCE(warp_reduce__by_index, int, 16, v += __shfl_sync(~0u, v, threadIdx.x % 32 ^ d))
REDUCE(quiet__by_another_index, int, 16, v += __shfl_sync(~0u, v, threadIdx.x % 32 | d))
REDUCE(quiet__float_sum, float, 16, v += XOR)
REDUCE(quiet__float_greatest, float, 16, v = fmaxf(v, XOR))
REDUCE(quiet__long_sum, long long, 16, v += XOR)
REDUCE(quiet__product, int, 16, v *= XOR)
REDUCE(quiet__difference, int, 16, v -= XOR)
REDUCE(quiet__packed, unsigned, 16, v = __vmaxs2(v, XOR))
REDUCE(quiet__quarter_warp, int, 4, v += XOR)
REDUCE(quiet__segments, int, 16, v += __shfl_xor_sync(~0u, v, d, 16))
REDUCE(quiet__mixed, int, 16, { int o = XOR; v = d == 4 ? v + o : max(v, o); })
REDUCE(quiet__scan, int, 16, { int o = __shfl_up_sync(~0u, v, 16 / d); if (threadIdx.x % 32 >= 16 / d) v += o; })
REDUCE(quiet__suffix_maxima, int, 16, v = max(v, __shfl_down_sync(~0u, v, d)))

KERNEL warp_reduce__down(int* y, const int* x) {
  int v = x[threadIdx.x];
  STEPS(16) v += __shfl_down_sync(~0u, v, d);
  if (threadIdx.x % 32 == 0) y[threadIdx.x / 32] = v;
}
KERNEL warp_reduce__down_and_broadcast(int* y, const int* x) {
  int v = x[threadIdx.x];
  STEPS(16) v = min(v, __shfl_down_sync(~0u, v, d));
  y[threadIdx.x] = __shfl_sync(~0u, v, 0);
}
KERNEL warp_reduce__then_added(int* y, const int* x) {
  int v = x[threadIdx.x] * 3 + 1;
  STEPS(16) v += XOR;
  y[threadIdx.x] += v;
}
KERNEL warp_reduce__rolled(int* y, const int* x) {
  int v = x[threadIdx.x];
  for (int d = warpSize / 2; d > 0; d /= 2) v += XOR;
  y[threadIdx.x] = v;
}
KERNEL warp_reduce__in_a_branch(int* y, const int* x, int n) {
  for (int row = threadIdx.x / 32; row < n; row += 4) {
    int v = x[row * 32 + threadIdx.x % 32];
    STEPS(16) v += __shfl_down_sync(~0u, v, d);
    if (threadIdx.x % 32 == 0) atomicAdd(y + row, v);
  }
}
KERNEL quiet__with_its_index(int2* y, const int* x) {
  int v = x[threadIdx.x], at = threadIdx.x;
  STEPS(16) {
    int other = XOR, its = __shfl_xor_sync(~0u, at, d);
    if (other > v) v = other, at = its;
  }
  y[threadIdx.x] = {v, at};
}
KERNEL quiet__partial_sums_kept(int2* y, const int* x) {
  int v = x[threadIdx.x], half = 0;
  STEPS(16) { v += XOR; if (d == 4) half = v; }
  y[threadIdx.x] = {v, half};
}

KERNEL contended_atomic__float_sum(float* y, const float* x) { atomicAdd(y, x[threadIdx.x]); }
KERNEL contended_atomic__double_sum(double* y, const double* x) { atomicAdd(y + blockIdx.x, x[threadIdx.x]); }
KERNEL contended_atomic__long_sum(unsigned long long* y, const unsigned long long* x) { atomicAdd(y, x[threadIdx.x]); }
KERNEL contended_atomic__for_each_warp(float* y, const float* x) { atomicAdd(y + threadIdx.x / 32, x[threadIdx.x]); }
KERNEL contended_atomic__integer_for_each_warp(int* y, const int* x) { atomicMax(y + threadIdx.x / 32, x[threadIdx.x]); }
KERNEL contended_atomic__within_bounds(float* y, const float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(y, x[i]);
}
KERNEL contended_atomic__in_a_loop(float* y, const float* x, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(y, x[i]);
}
KERNEL contended_atomic__in_shared(float* y, const float* x) {
  __shared__ float sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, x[threadIdx.x]);
  __syncthreads();
  y[threadIdx.x] = sum;
}
KERNEL contended_atomic__ticket(float* y, unsigned* next) { y[atomicInc(next, 1000)] = threadIdx.x; }
KERNEL quiet__combined_by_ptxas(int* y, const int* x) { atomicAdd(y, x[threadIdx.x]); }
KERNEL quiet__maximum_combined_by_ptxas(int* y, const int* x) { atomicMax(y, x[threadIdx.x]); }
KERNEL quiet__counted_by_ptxas(int* y, int* n) { y[atomicAdd(n, 1)] = 1; }
KERNEL quiet__counted_in_shared(int* y) {
  __shared__ int n;
  if (threadIdx.x == 0) n = 0;
  __syncthreads();
  atomicAdd(&n, 1);
  __syncthreads();
  y[threadIdx.x] = n;
}
KERNEL quiet__own_words(float* y, const float* x) { atomicAdd(y + threadIdx.x, x[threadIdx.x]); }
KERNEL quiet__one_lane(float* y, const float* x) { if (threadIdx.x % 32 == 0) atomicAdd(y, x[threadIdx.x]); }
KERNEL quiet__histogram(float* y, const int* x) { atomicAdd(y + x[threadIdx.x], 1.f); }
KERNEL quiet__rare_error(int* flag, const float* x) { if (isnan(x[threadIdx.x])) atomicExch(flag, 1); }
KERNEL quiet__rare_sum(float* y, const float* x) { if (x[threadIdx.x] > 1e6f) atomicAdd(y, 1.f); }

// ptxas sums a whole warp's values by shuffles, and keeps the plain atomic for a partial warp.
KERNEL quiet__reserved_ranges(int* y, int* count) { y[threadIdx.x] = atomicAdd(count, y[threadIdx.x]); }

#define BY_ROW(name, width) \
  KERNEL name(float* y, const float* x) { int i = blockIdx.x * 128 + threadIdx.x; atomicAdd(y + i / width, x[i]); }
BY_ROW(contended_atomic__signed_row, 1024)
BY_ROW(contended_atomic__signed_warp, 32)
BY_ROW(contended_atomic__odd_row, 768)
BY_ROW(contended_atomic__signed_halves, 16)
BY_ROW(quiet__short_rows, 4)
BY_ROW(quiet__quarters, 8)
KERNEL contended_atomic__halves(int* y, const int* x) { atomicMax(y + threadIdx.x / 16, x[threadIdx.x]); }

KERNEL contended_atomic__half_sum(__half* total, const __half* x) { atomicAdd(total, x[threadIdx.x]); }

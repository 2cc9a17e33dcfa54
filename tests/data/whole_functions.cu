// With -DNEW, each `worse_*` kernel takes more cycles for its results, and no other does.
// The cycles of a `skip_*` kernel cannot be compared.
#include <cuda_fp16.h>

#ifdef NEW
#define V(old, new) new
#else
#define V(old, new) old
#endif
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) \
  name(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ w, int n)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(unroll times)
#define T threadIdx.x
#define I (blockIdx.x * 256 + T)
#define STRIDED for (int i = I; i < n; i += gridDim.x * 256)

constexpr int more = V(1, 4), less = V(4, 1), much_more = V(1, 16), fully = V(1, 8);

template <int times>
__device__ float sines(float v) {
  UNROLL(times) for (int j = 0; j < times; j++) v = __sinf(v);
  return v;
}

// No loop.
KERNEL(worse_straight) { y[I] = sines<V(1, 40)>(x[I]); }
KERNEL(fine_bounds_test) { if (V(true, I < n)) y[I] = x[I] * 2; }
KERNEL(fine_hidden_by_memory) { y[I] = sines<V(1, 3)>(x[I]) + V(0, w[0]); }
KERNEL(fine_second_result_dropped) { y[I] = sines<24>(x[I]); V(y[I + n] = x[I], ); }
KERNEL(fine_narrower_results) { V(y, ((__half*)y))[I] = sines<24>(x[I]); }

KERNEL(fine_four_results_a_thread) {
  UNROLL(4) for (int j = 0; j < more; j++) y[I + j * n] = sines<24>(x[I + j * n]);
}

KERNEL(fine_vectorised) {
#ifdef NEW
  float4 v = ((const float4*)x)[I];
  ((float4*)y)[I] = {sines<24>(v.x), sines<24>(v.y), sines<24>(v.z), sines<24>(v.w)};
#else
  y[I] = sines<24>(x[I]);
#endif
}

// Known trips.
KERNEL(worse_more_trips) {
  float a = x[I];
  UNROLL(1) for (int i = 0; i < V(100, 300); i++) a = a * a + 1;
  y[I] = a;
}

KERNEL(worse_around_a_short_loop) {
  float a = x[I];
  UNROLL(1) for (int i = 0; i < n; i++) {
    a = sines<V(1, 16)>(a);
    UNROLL(1) for (int j = 0; j < 2; j++) a = a * a + 1;
  }
  y[I] = a;
}

KERNEL(fine_short_loop_slower) {
  float a = x[I];
  UNROLL(1) for (int i = 0; i < 2; i++) a = sines<V(8, 16)>(a);
  UNROLL(1) for (int i = 0; i < 1000; i++) a = a * a + 1;
  y[I] = a;
}

KERNEL(fine_unrolled_fully) {
  UNROLL(fully) for (int i = 0; i < 8; i++) y[I + i * n] = sines<4>(x[I + i * n]);
}

KERNEL(fine_trips_from_an_argument) {
  float a = x[I];
  UNROLL(1) for (int i = 0; i < V(n, 5000); i++) a = a * a + 1;
  y[I] = a;
}

// Several loops, and the code around them.
KERNEL(worse_second_loop) {
  float a = x[I];
  UNROLL(1) for (int i = 0; i < n; i++) a = sines<30>(a);
  UNROLL(1) for (int i = T; i < n; i += 256) y[i] = sines<V(1, 12)>(x[i] + a);
}

// The second loop looks like the remainder of the first, but has a counter of its own.
KERNEL(worse_second_loop_less_unrolled) {
  unsigned h = I;
  UNROLL(4) for (int i = 0; i < n; i++) h = (h ^ h >> 15) * 0x2c1b3c6d;
  UNROLL(1) for (int i = 0; i < n; i++) UNROLL(16) for (int j = 0; j < much_more; j++) h = (h ^ h >> 13) * 0x297a2d39;
  y[I] = h;
}

KERNEL(worse_epilogue) {
  float a = 0;
  UNROLL(1) for (int i = 0; i < n; i++) a += x[i * 256 + T];
  y[I] = sines<V(1, 100)>(a);
}

KERNEL(fine_small_epilogue) {
  float a = 0;
  UNROLL(1) for (int i = 0; i < n; i++) a += x[i * 256 + T];
  y[I] = V(a, fmaxf(a / n + w[I], 0));
}

KERNEL(fine_unrolled) { UNROLL(more) STRIDED y[i] = x[i] * 2; }
KERNEL(fine_unrolled_far) { UNROLL(much_more) for (int i = 0; i < n; i++) y[i * 256 + T] = sines<2>(x[i * 256 + T]); }
KERNEL(fine_rolled_up) {
  float a = x[I];
  UNROLL(less) for (int i = 0; i < n; i++) a = sines<8>(a);
  y[I] = a;
}

KERNEL(fine_unrolled_by_the_compiler) {
  float a = 0;
#ifndef NEW
  UNROLL(1)
#endif
  for (int i = 0; i < n; i++) a += x[i * 256 + T];
  y[I] = a;
}

KERNEL(skip_loops_fused) {
  float a = 0, b = 0;
  UNROLL(1) STRIDED { a += sines<8>(x[i]); V(, b += sines<8>(w[i])); }
  V(UNROLL(1) STRIDED b += sines<8>(w[i]), );
  y[I] = a * b;
}

KERNEL(skip_work_moved) {
  UNROLL(1) STRIDED y[i] = sines<V(16, 8)>(x[i]);
  __syncthreads();
  UNROLL(1) for (int i = T; i < n; i += 256) y[i] = sines<V(8, 16)>(y[i] + w[i]);
}

// More loads are not more results.
KERNEL(worse_more_loads_for_a_result) {
  UNROLL(1) STRIDED y[i] = V(x[i], x[i] * x[i + n] * x[i + 2 * n]) * 3;
}

KERNEL(worse_more_buffers_for_a_sum) {
  float a = 0;
  UNROLL(1) STRIDED a += V(x[i], x[i] * w[i] * w[i + n]);
  y[I] = a;
}

KERNEL(worse_another_stream) { y[I] = x[I] + V(0, w[I]); }
KERNEL(fine_a_table_that_blocks_share) { y[I] = x[I] + V(0, w[T]); }

// More results, or more input reduced by a block, are more work.
KERNEL(fine_block_reduces_more) {
  float a = 0;
  UNROLL(4) for (int j = 0; j < more; j++) a += sines<16>(x[(blockIdx.x * more + j) * 256 + T]);
  if (__any_sync(~0u, a > 1) && T == 0) y[blockIdx.x] = a;
}

KERNEL(fine_larger_register_tile) {
  constexpr int side = V(2, 4);
  float sums[side][side] = {};
  UNROLL(1) for (int k = 0; k < n; k++)
    UNROLL(4) for (int p = 0; p < side; p++) UNROLL(4) for (int q = 0; q < side; q++)
      sums[p][q] += sines<1>(x[k * 1024 + p * 256 + T] * w[k * 4 + q]);
  UNROLL(16) for (int j = 0; j < side * side; j++) y[j * n + I] = sums[j / side][j % side];
}

// What only a launch can tell.
KERNEL(skip_epilogue_after_long_trips) {
  float a = x[I];
  UNROLL(1) for (int i = 0; i < n; i++) a = sines<16>(a);
  y[I] = sines<V(1, 32)>(a + 1);
}

KERNEL(skip_hidden_by_dram) {
  UNROLL(1) STRIDED {
    float4 v = ((const float4*)x)[i];
    ((float4*)y)[i] = {sines<V(5, 10)>(v.x), v.y, v.z, v.w};
  }
}

KERNEL(worse_gains_a_loop) {
  float a = x[I];
  V(, UNROLL(1) for (int i = 0; i < n; i++) a = sines<16>(a));
  y[I] = a;
}

KERNEL(skip_fewer_atomics) {
  float v = sines<V(1, 20)>(x[I]);
  if (V(T % 32, T) == 0) atomicAdd(y, v);
}

KERNEL(skip_more_atomics) { if (V(T, T % 32) == 0) atomicAdd(y, x[I]); }

// With -DNEW, each `worse_KIND_*` kernel gets worse in that way, and no `fine_*` kernel does.
#include <cooperative_groups.h>

#ifdef NEW
#define V(old, new) new
#else
#define V(old, new) old
#endif
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) name(float* y, const float* x, int n)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(unroll times)
#define T threadIdx.x
#define SYNC __syncthreads()

constexpr int more = V(1, 4), less = V(4, 1), twice = V(1, 2), fully = V(1, 8);

// A tile is written, read by other threads, and written again.
template <int times, bool second, bool first = true>
__device__ float tiles(const float* x, int n) {
  __shared__ float s[256];
  float a = 0;
  UNROLL(times) for (int i = 0; i < n; i++) {
    s[T] = x[i * 256 + T];
    if (first) SYNC;
    a += s[(T + i * 7) & 255];
    if (second) SYNC;
  }
  return a;
}

KERNEL(worse_barrier_unrolled) { y[T] = tiles<more, V(true, false)>(x, n); }
KERNEL(worse_barrier_first_unrolled) { y[T] = tiles<more, true, V(true, false)>(x, n); }
KERNEL(worse_barrier_unrolled_twice) { y[T] = tiles<twice, V(true, false)>(x, 8); }
KERNEL(worse_barrier_unrolled_fully) { y[T] = tiles<fully, V(true, false)>(x, 8); }
KERNEL(worse_barrier_rolled_up) { y[T] = tiles<less, V(true, false)>(x, n); }
KERNEL(fine_unrolled) { y[T] = tiles<more, true>(x, n); }
KERNEL(fine_unrolled_fully) { y[T] = tiles<fully, true>(x, 8); }

__device__ float epilogue(float a, int n) {
  __shared__ float wide[256 * 9];
  UNROLL(8) for (int j = 0; j < 8; j++) wide[T * 9 + j] = a + j;
  SYNC;
  UNROLL(8) for (int j = 0; j < 8; j++) a *= wide[(T ^ 32) * 9 + j];
  return a;
}

KERNEL(worse_barrier_before_an_epilogue) { y[T] = epilogue(tiles<more, V(true, false)>(x, n), n); }

KERNEL(fine_rolled_up_before_an_epilogue) {
  __shared__ float s[256];
  float a = x[T];
  UNROLL(less) for (int i = 0; i < n; i++) { s[T] = a; SYNC; a += s[T ^ 32]; SYNC; }
  y[T] = epilogue(a, n);
}

KERNEL(worse_barrier_before_the_loop) {
  __shared__ float s[256];
  s[T] = x[T];
  V(SYNC, );
  float a = 0;
  UNROLL(more) for (int i = 0; i < n; i++) { a += s[T ^ 32]; SYNC; s[T] = a; SYNC; }
  y[T] = a;
}

KERNEL(worse_barrier_in_place) {
  __shared__ float s[2][256];
  s[0][T] = x[T];
  SYNC;
  UNROLL(more) for (int i = 0; i < n; i++) {
    s[1][T] = s[0][(T + i) & 255] * 3;
    SYNC;
    s[0][T] = s[1][(T - i) & 255] + 1;
    V(SYNC, );
  }
  y[T] = s[0][T];
}

KERNEL(fine_double_buffer_unrolled) {
  __shared__ float s[2][256];
  float a = 0;
  UNROLL(more) for (int i = 0; i < n; i++) {
    s[i & 1][T] = x[i * 256 + T];
    SYNC;
    a += s[i & 1][T ^ 32];
  }
  y[T] = a;
}

KERNEL(fine_larger_tile) {
  __shared__ float s[1024];
  UNROLL(1) for (int i = 0; i < n; i++) {
    UNROLL(4) for (int j = 0; j < more; j++) s[j * 256 + T] = x[(i * more + j) * 256 + T];
    SYNC;
    UNROLL(4) for (int j = 0; j < more; j++) y[(i * more + j) * 256 + T] = s[j * 256 + (T ^ 32)];
    SYNC;
  }
}

KERNEL(worse_barrier_syncwarp_unrolled) {
  __shared__ volatile float s[256];
  float a = x[T];
  UNROLL(more) for (int i = 0; i < n; i++) { s[T] = a; __syncwarp(); a += s[T ^ 1]; V(__syncwarp(), ); }
  y[T] = a;
}

KERNEL(worse_barrier_only_arrives) {
  __shared__ float s[256];
  s[T] = x[T];
  asm volatile(V("bar.sync 1, 256;", "bar.arrive 1, 256;") ::: "memory");
  y[T] = s[T ^ 32];
}

KERNEL(worse_barrier_cluster) {
  V(cooperative_groups::this_cluster().sync(), SYNC; SYNC);
  y[T] = x[T];
}

KERNEL(worse_barrier_grid_wait) {
  V(cudaGridDependencySynchronize(), );
  UNROLL(more) for (int i = 0; i < n; i++) y[i * 256 + T] *= 2;
}

KERNEL(worse_barrier_copy_wait) {
  __shared__ float s[256];
  unsigned to = __cvta_generic_to_shared(s + T);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(x + T) : "memory");
  V(asm volatile("cp.async.wait_all;" ::: "memory"), );
  SYNC;
  y[T] = s[T ^ 32];
}

KERNEL(worse_fence_unrolled) {
  UNROLL(more) for (int i = 0; i < n; i++) {
    y[i * 512 + T] = i;
    __threadfence();
    y[i * 512 + 256 + T] = 1;
    V(__threadfence(), );
  }
}

// Loads in flight.
#ifdef NEW
#define HOISTED(load) hoisted
#else
#define HOISTED(load) load
#endif

KERNEL(fine_hoisted) {
  [[maybe_unused]] float hoisted = V(0, x[-1]);
  UNROLL(1) for (int i = T; i < n; i += 256) y[i] = x[i] * HOISTED(x[-1]);
}

KERNEL(fine_hoisted_from_a_sum) {
  [[maybe_unused]] float hoisted = V(0, x[-1]);
  float a = 0;
  UNROLL(1) for (int i = T; i < n; i += 256) a += x[i] * HOISTED(((volatile float*)x)[-1]);
  y[T] = a;
}

KERNEL(worse_flight_rolled_up) {
  float a = 0;
  UNROLL(less) for (int i = 0; i < n; i++) a += x[i * 256 + T];
  y[T] = a;
}

KERNEL(worse_flight_serial) {
  UNROLL(1) for (int i = T; i < n; i += 512) {
    float a = x[i];
    V(, y[i] = a);
    float b = x[i + 256];
    V(y[i] = a, );
    y[i + 256] = b;
  }
}

// Reductions.
template <int times, class Number>
__device__ Number by_tree(Number v) {
  __shared__ Number s[256];
  s[T] = v;
  SYNC;
  UNROLL(times) for (int step = 128; step; step >>= 1) {
    if (T < step) s[T] += s[T + step];
    SYNC;
  }
  return s[0];
}

template <class Number>
__device__ Number in_warp(Number v) {
  for (int step = 16; step; step >>= 1) v += __shfl_xor_sync(~0u, v, step);
  return v;
}

template <bool waits = true, class Number>
__device__ Number by_shuffles(Number v) {
  __shared__ Number s[8];
  v = in_warp(v);
  if (T % 32 == 0) s[T / 32] = v;
  if (waits) SYNC;
  v = 0;
  for (int warp = 0; warp < 8; warp++) v += s[warp];
  return v;
}

KERNEL(fine_tree_to_shuffles) { y[T] = V(by_tree<8>, by_shuffles)(x[T]); }
KERNEL(fine_looped_tree_to_shuffles) { y[T] = V(by_tree<1>, by_shuffles)(x[T]); }
KERNEL(fine_integer_tree_to_shuffles) { y[T] = V(by_tree<1>, by_shuffles)(__float_as_int(x[T])); }
KERNEL(worse_barrier_shuffles_without_one) { y[T] = V(by_tree<1>, by_shuffles<false>)(x[T]); }

KERNEL(fine_rows_to_shuffles) {
  UNROLL(1) for (int i = 0; i < n; i++) {
    y[i * 256 + T] = V(by_tree<1>, by_shuffles)(x[i * 256 + T]);
    SYNC;
  }
}

KERNEL(fine_atomics_to_shuffles) {
  UNROLL(1) for (int i = 0; i < n; i++) {
    float v = V(, in_warp)(x[i * 256 + T]);
    if (V(true, T % 32 == 0)) atomicAdd(y + i, v);
  }
}

KERNEL(worse_barrier_beside_a_new_shuffle) {
  y[T] = V(, in_warp)(tiles<1, V(true, false)>(x, n));
}

// Atomics.
__device__ void add_pair(unsigned* to, unsigned v) {
#ifdef NEW
  asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(to), "r"(v) : "memory");
#else
  unsigned seen = *to, expected, sum;
  do {
    asm("add.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(expected = seen), "r"(v));
    seen = atomicCAS(to, expected, sum);
  } while (seen != expected);
#endif
}

KERNEL(fine_native_atomic) { add_pair((unsigned*)y, __float_as_uint(x[T])); }

KERNEL(fine_native_atomic_in_a_loop) {
  UNROLL(1) for (int i = T; i < n; i += 256) add_pair((unsigned*)y + i, __float_as_uint(x[i]));
}

// Reading a table is no more work than computing the same values.
__device__ const signed char levels[16] = {0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45};

KERNEL(worse_cycles_table) {
  int sum = 0;
  UNROLL(1) for (int i = T; i < n; i += blockDim.x) {
    int word = __float_as_int(x[i]);
    for (int j = 0; j < 4; j++) sum ^= V(3 * (word >> 4 * j & 15), levels[word >> 4 * j & 15]);
  }
  y[T] = sum;
}

// Loops that come and go.
KERNEL(worse_cycles_new_inner_loop) {
  float a = 0;
  UNROLL(1) for (int i = 0; i < n; i++) {
    float v = x[i * 256 + T];
    UNROLL(1) for (int j = 0; j < V(1, 1000); j++) a = a * v + 1;
  }
  y[T] = a;
}

KERNEL(fine_inner_loop_gone) {
  float a = 0;
  UNROLL(1) for (int i = 0; i < n; i++) {
    float v = x[i * 256 + T];
    UNROLL(1) for (int j = 0; j < V(1000, 1); j++) a = a * v + 1;
  }
  y[T] = a;
}

KERNEL(fine_skip_new_loop) {
  float a = x[T];
  UNROLL(1) for (int i = 0; i < V(1, n); i++) a = a * a + 1;
  y[T] = a;
}

KERNEL(fine_skip_texture) {
  float a = 0;
  UNROLL(1) for (int i = 0; i < n; i++) a += V(, __sinf)(tex1Dfetch<float>((cudaTextureObject_t)x, i));
  y[T] = a;
}

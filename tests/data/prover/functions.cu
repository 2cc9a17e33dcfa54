// Each claim's name says how it must end: true_, false_ or undecided_.
#include <cuda_fp16.h>

__device__ unsigned average_wide(unsigned a, unsigned b) { return (0ull + a + b) / 2; }

// sass: proves average_wide
__device__ unsigned true_average(unsigned a, unsigned b) { return (a & b) + ((a ^ b) >> 1); }

// sass: proves average_wide for a in [0, 0x7fffffff], b in [0, 0x7fffffff]
__device__ unsigned true_in_a_range(unsigned a, unsigned b) { return (a + b) / 2; }

// sass: proves average_wide for a in [0, 0x80000001], b in [0, 0x7fffffff]
__device__ unsigned false_past_the_range(unsigned a, unsigned b) { return (a + b) / 2; }

// One pair in 2^64 is wrong, and no constant of the code is near it.
// sass: proves average_wide
// sass: equals average_wide
__device__ unsigned false_once(unsigned a, unsigned b) {
  bool is_rare = (a ^ a >> 7) == 0x12345678 && b + a == 0x9e3779b9;
  return average_wide(a, b) + is_rare;
}

// sass: proves average_wide within 1 abs
__device__ unsigned true_within_one(unsigned a, unsigned b) { return a / 2 + b / 2; }

// sass: proves average_wide within 0.5 abs
__device__ unsigned false_within_a_half(unsigned a, unsigned b) { return a / 2 + b / 2; }

// sass: proves average_wide
__device__ unsigned false_by_a_trap(unsigned a, unsigned b) {
  if (a - b == 77777) __trap();
  return average_wide(a, b);
}

// sass: proves average_wide
__device__ unsigned false_in_one_thread(unsigned a, unsigned b) {
  return average_wide(a, b) + (threadIdx.x == 200);
}

// No replay has such a thread, but it must not be proved.
// sass: proves average_wide
__device__ unsigned undecided_in_a_far_block(unsigned a, unsigned b) {
  return average_wide(a, b) + (blockIdx.y == 200);
}

// sass: proves average_wide
__device__ unsigned undecided_by_the_clock(unsigned a, unsigned b) {
  return average_wide(a, b) + (clock() == 5);
}

__device__ int ones(unsigned short x) { return __popc(x); }

// sass: proves ones
__device__ int true_loop(unsigned short x) {
  int count = 0;
#pragma unroll 1
  for (unsigned rest = x; rest; rest &= rest - 1) ++count;
  return count;
}

__device__ unsigned same(unsigned x) { return x; }

// It goes wrong only after more trips than the prover follows.
// sass: proves same
__device__ unsigned undecided_long_loop(unsigned x) {
  unsigned count = 0;
#pragma unroll 1
  while (count < x) asm volatile("add.u32 %0, %0, 1;" : "+r"(count));
  return count;
}

__device__ float doubled(float x) { return __fmul_rn(x, 2); }

// sass: proves doubled
__device__ float true_sum(float x) { return __fadd_rn(x, x); }

// sass: proves doubled
__device__ float false_zero(float x) { return __fmaf_rn(x, 2, 0); }

// sass: proves doubled within 0 ulp
__device__ float true_but_for_zero(float x) { return __fmaf_rn(x, 2, 0); }

__device__ float nearest(float x) { return rintf(x); }

// sass: proves nearest for x in [1, 4194304]
__device__ float true_magic(float x) { return __fadd_rn(__fadd_rn(x, 0x1.8p23f), -0x1.8p23f); }

__device__ __half half_sum(__half a, __half b) { return __hadd(a, b); }

// sass: proves half_sum
__device__ __half true_through_floats(__half a, __half b) {
  return __float2half(__fadd_rn(__half2float(a), __half2float(b)));
}

// The slow path of a division is a subroutine.
__device__ float ratio(float a, float b) { return (a + b) / b; }

// sass: proves ratio
__device__ float true_division(float a, float b) { return (b + a) / b; }

// sass: proves ratio
__device__ float false_division(float a, float b) { return __fdividef(a + b, b); }

__device__ const unsigned char squares[8] = {0, 1, 4, 9, 16, 25, 36, 49};
__device__ unsigned square(unsigned x) { return (x & 7) * (x & 7); }

// sass: proves square
__device__ unsigned true_table(unsigned x) { return squares[x & 7]; }

__constant__ int gain, bias;
__device__ int amplified(int x) { return x * gain + bias; }

// sass: proves amplified
__device__ int true_for_any_constants(int x) { return (x + 1) * gain + (bias - gain); }

// sass: proves amplified
// sass: equals amplified
__device__ int false_constants(int x) { return x * bias + gain; }

__constant__ float taps[3] = {.25f, .5f, .25f}, same_taps[3] = {.25f, .5f, .25f};
__device__ float tapped(float x, unsigned i) { return x * taps[i % 3]; }

// sass: proves tapped
__device__ float true_beside_unset_constants(float x, unsigned i) { return x * same_taps[i % 3]; }

// sass: proves square
__device__ unsigned false_past_a_table(unsigned x) { return squares[x == 1234567 ? 8 : x & 7]; }

// sass: proves square
__device__ unsigned true_stack(unsigned x) {
  volatile unsigned held[8];
  for (int i = 0; i < 8; ++i) held[i] = i * i;
  return held[x & 7];
}

__device__ unsigned warp_total(unsigned x) { return __reduce_add_sync(~0u, x); }

// sass: proves warp_total
__device__ unsigned true_shuffles(unsigned x) {
  for (int step = 16; step; step /= 2) x += __shfl_xor_sync(~0u, x, step);
  return x;
}

// sass: proves warp_total
__device__ unsigned false_shuffles(unsigned x) {
  for (int step = 16; step; step /= 2) x += __shfl_down_sync(~0u, x, step);
  return x;
}

__device__ unsigned neighbour(unsigned x) { return __shfl_xor_sync(~0u, x, 1); }

// sass: proves neighbour
__device__ unsigned true_through_shared(unsigned x) {
  __shared__ unsigned held[1024];
  held[threadIdx.x] = x;
  __syncwarp();
  return held[threadIdx.x ^ 1];
}

// Every warp uses the same words, so they race.
// sass: proves neighbour
__device__ unsigned undecided_race(unsigned x) {
  __shared__ unsigned held[32];
  held[threadIdx.x % 32] = x;
  __syncwarp();
  return held[threadIdx.x % 32 ^ 1];
}

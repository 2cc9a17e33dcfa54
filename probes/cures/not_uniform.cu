// Cures for not-uniform: code that ptxas adds where it cannot prove that a warp's lanes agree.
// sass: arch sm_90

#if __CUDA_ARCH__ >= 900
// A trap: a bulk copy takes uniform registers, and a test of threadIdx.x does not show ptxas that
// one lane is left, so it loops over the lanes.
// sass: expect UBLKPF == 1 in loop
// sass: expect BRA.U.ANY == 1 in loop
__global__ void __launch_bounds__(128) elect_one_before(const float* x) {
  if (threadIdx.x % 32 == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], 4096;" ::"l"(x + threadIdx.x / 32 * 1024));
}

// Choose the issuing lane with elect.sync, which tells ptxas that there is only one. The whole warp
// must reach it. Only that lane then issues, so it must also be the one that commits and waits, and
// this is no cure if several lanes each issue a copy.
// sass: expect ELECT == 1
// sass: expect UBLKPF == 1
// sass: forbid BRA
__global__ void __launch_bounds__(128) elect_one_after(const float* x) {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  if (elected)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], 4096;" ::"l"(x + threadIdx.x / 32 * 1024));
}
#endif

// A trap: ptxas does not know that threadIdx.x / 32 is the same across a warp, so a shuffle that
// depends on it gets a divergence test and a second, slow copy.
// sass: expect BRA.DIV in loop
// sass: expect WARPSYNC.COLLECTIVE
__global__ void __launch_bounds__(128) uniform_warp_index_before(float* x, int rows) {
  float v = x[threadIdx.x];
  int warp = threadIdx.x / 32;
#pragma unroll 1
  for (int row = warp; row < rows; row += 4)
    for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  x[threadIdx.x] = v;
}

// Pass the warp's index through __shfl_sync from lane 0, which proves it uniform. The whole warp
// must reach the shuffle. The results are the same only if all its lanes had the same value, as
// they do here where the block's width is a multiple of 32.
// sass: forbid BRA.DIV|WARPSYNC
// sass: expect SHFL.BFLY == 5 in loop
// sass: proves uniform_warp_index_before with problems.py:rows
__global__ void __launch_bounds__(128) uniform_warp_index_after(float* x, int rows) {
  float v = x[threadIdx.x];
  int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
#pragma unroll 1
  for (int row = warp; row < rows; row += 4)
    for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  x[threadIdx.x] = v;
}

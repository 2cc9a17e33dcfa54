// The cure for async-not-awaited: shared memory that is read while its cp.async may be in flight.
// sass: arch sm_90

#if __CUDA_ARCH__ >= 800
// A trap: wait_group 1 leaves the newest group in flight, and __syncthreads does not wait for it.
// sass: every DEPBAR is DEPBAR.LE(SB0, 0x1)
__global__ void __launch_bounds__(128) wait_for_copy_before(float4* y, const float4* x) {
  __shared__ float4 tile[128];
  unsigned to = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(x + threadIdx.x));
  asm volatile("cp.async.commit_group; cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  y[threadIdx.x] = tile[127 - threadIdx.x];
}

// Commit the copy and wait for its group, then use a barrier before reading other threads' parts.
// wait_group N leaves the newest N groups in flight, so the last tile needs 0.
// sass: expect DEPBAR.LE(SB0, 0x0) between LDGSTS and BAR
// sass: forbid LDS.128 before DEPBAR.LE(SB0, 0x0)
__global__ void __launch_bounds__(128) wait_for_copy_after(float4* y, const float4* x) {
  __shared__ float4 tile[128];
  unsigned to = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(x + threadIdx.x));
  asm volatile("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
  __syncthreads();
  y[threadIdx.x] = tile[127 - threadIdx.x];
}
#endif

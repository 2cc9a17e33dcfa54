// The cure for serial-wgmma: a wait between the wgmma of one batch. a and b are the descriptors of
// tiles that are already in shared memory.
// sass: arch sm_90a

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
// A trap: an accumulator is scaled while its batch is in flight, so ptxas waits after every wgmma.
// sass: expect HGMMA == 4
// sass: expect WARPGROUP.DEPBAR >= 4
__global__ void __launch_bounds__(128)
untouched_accumulators_before(float4* sums, size_t a, size_t b, float scale) {
  float4 c = sums[threadIdx.x];
  asm volatile("wgmma.fence.sync.aligned;" : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w));
  for (int k = 0; k < 4; ++k) {
    if (k == 2) c.x *= scale;
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
                 " {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
                 : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w) : "l"(a + 2 * k), "l"(b + 2 * k));
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w));
  sums[threadIdx.x] = c;
}

// Touch the accumulators only before wgmma.fence or after wgmma.wait_group, and name them as
// operands of both so that the compiler moves nothing between. Work that is moved sees another
// sum, as the scaling here does; if it needs a partial sum, put it between two batches.
// sass: expect HGMMA == 4
// sass: expect WARPGROUP.DEPBAR == 1
// sass: forbid HGMMA after WARPGROUP.DEPBAR
__global__ void __launch_bounds__(128)
untouched_accumulators_after(float4* sums, size_t a, size_t b, float scale) {
  float4 c = sums[threadIdx.x];
  c.x *= scale;
  asm volatile("wgmma.fence.sync.aligned;" : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w));
  for (int k = 0; k < 4; ++k)
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
                 " {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
                 : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w) : "l"(a + 2 * k), "l"(b + 2 * k));
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w));
  sums[threadIdx.x] = c;
}
#endif

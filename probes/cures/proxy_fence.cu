// The cure for proxy-fence. Bulk copies and wgmma read shared memory through the async proxy, which
// a barrier alone does not order with ordinary stores.
// sass: arch sm_90

#if __CUDA_ARCH__ >= 900
// A trap: with only a barrier after the stores, the bulk copy may read what the tile held before.
// sass: expect UBLKCP after STS
// sass: forbid FENCE.VIEW.ASYNC
__global__ void __launch_bounds__(128) fence_before_copy_before(float* y) {
  __shared__ __align__(128) float tile[128];
  tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;\n"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 ::"l"(y), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
}

// Have every thread that wrote the tile run fence.proxy.async after its last store, on every path,
// and before the barrier that leads to the bulk copy or wgmma.
// sass: expect FENCE.VIEW.ASYNC between STS and BAR
// sass: forbid UBLKCP before FENCE.VIEW.ASYNC
__global__ void __launch_bounds__(128) fence_before_copy_after(float* y) {
  __shared__ __align__(128) float tile[128];
  tile[threadIdx.x] = threadIdx.x;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0)
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;\n"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 ::"l"(y), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
}
#endif

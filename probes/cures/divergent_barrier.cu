// The cure for divergent-barrier: a block-wide barrier that some running threads skip.
// sass: arch sm_90

// A trap: half of the threads skip the barrier and run on, which is undefined and can hang.
// sass: expect BAR.SYNC == 1
// sass: expect STG before BAR
__global__ void __launch_bounds__(128) barrier_for_all_before(float* x) {
  __shared__ float tile[128];
  float v = tile[threadIdx.x] = x[threadIdx.x];
  if (threadIdx.x < 64) {
    __syncthreads();
    v += tile[threadIdx.x + 64];
  }
  x[threadIdx.x] = v;
}

// Move the barrier out of any branch or loop that depends on the thread, and keep only the work
// inside. For a part of the block, use a named barrier with a thread count.
// sass: expect BAR.SYNC == 1
// sass: forbid STG before BAR
__global__ void __launch_bounds__(128) barrier_for_all_after(float* x) {
  __shared__ float tile[128];
  float v = tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < 64) v += tile[threadIdx.x + 64];
  x[threadIdx.x] = v;
}

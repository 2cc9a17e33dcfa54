// The cure for shared-race: different warps read and write a shared word with no barrier between.
// sass: arch sm_90

// A trap: each thread reads a word that another warp may not have written yet.
// sass: expect LDS == 1 after STS
// sass: forbid BAR
__global__ void __launch_bounds__(128) barrier_between_before(float* x) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[threadIdx.x];
  x[threadIdx.x] = tile[127 - threadIdx.x];
}

// Put __syncthreads between a write and another warp's read. A loop that reuses the tile needs a
// second one, between the read and the next write.
// sass: expect BAR.SYNC == 1 between STS and LDS
__global__ void __launch_bounds__(128) barrier_between_after(float* x) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[127 - threadIdx.x];
}

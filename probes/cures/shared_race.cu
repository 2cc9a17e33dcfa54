// The cure for shared-race: different threads read and write a shared word with no barrier between.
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

// A trap: a warp's lanes need not run in step, so one may read a word before another writes it.
// sass: expect LDS == 1 after STS
// sass: forbid BAR
__global__ void __launch_bounds__(128) between_lanes_before(float* x) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[threadIdx.x];
  x[threadIdx.x] = tile[threadIdx.x ^ 1];
}

// Put __syncwarp between a write and another lane's read, and between a read and another lane's
// write. Split a step such as s[i] += s[i + 16] into its read, a __syncwarp and its write. If only
// some lanes get there, pass their mask.
// sass: expect LDS == 1 after STS
// sass: forbid BAR
__global__ void __launch_bounds__(128) between_lanes_after(float* x) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncwarp();
  x[threadIdx.x] = tile[threadIdx.x ^ 1];
}

#if __CUDA_ARCH__ >= 900
// A trap: a block's own barrier does not wait for the other block's writes.
// sass: expect UCGABAR_WAIT == 1
__global__ void __cluster_dims__(2) __launch_bounds__(128) between_blocks_before(float* x) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[blockIdx.x * 128 + threadIdx.x];
  __syncthreads();
  float* theirs = (float*)__cluster_map_shared_rank(tile, __clusterRelativeBlockRank() ^ 1);
  x[blockIdx.x * 128 + threadIdx.x] = theirs[threadIdx.x];
  __cluster_barrier_arrive(), __cluster_barrier_wait();
}

// Put a cluster barrier, such as cluster.sync(), between a write and another block's read. A second
// one must follow the read, before the word is written again or its block exits.
// sass: expect UCGABAR_WAIT == 2
__global__ void __cluster_dims__(2) __launch_bounds__(128) between_blocks_after(float* x) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[blockIdx.x * 128 + threadIdx.x];
  __cluster_barrier_arrive(), __cluster_barrier_wait();
  float* theirs = (float*)__cluster_map_shared_rank(tile, __clusterRelativeBlockRank() ^ 1);
  x[blockIdx.x * 128 + threadIdx.x] = theirs[threadIdx.x];
  __cluster_barrier_arrive(), __cluster_barrier_wait();
}
#endif

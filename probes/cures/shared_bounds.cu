// Cures for shared-bounds: a shared access that is misaligned, or outside its memory.
// sass: arch sm_90

// A trap: 256 threads index a tile of 128 words.
// sass: limit shared <= 512
// sass: block 256
__global__ void tile_for_the_block_before(float* x) {
  __shared__ float tile[128];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x ^ 1];
}

// Size the array from the same constant as the block.
// sass: limit shared >= 1024
// sass: block 256
__global__ void tile_for_the_block_after(float* x) {
  __shared__ float tile[256];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x ^ 1];
}

// A trap: thread 0 reads the word before the tile.
// sass: expect LDS == 1
// sass: forbid ISETP
// sass: block 128
__global__ void guard_the_edge_before(float* x) {
  __shared__ float tile[128];
  int i = threadIdx.x;
  tile[i] = x[i];
  __syncthreads();
  x[i] = tile[i - 1];
}

// Test for the edge, or give the array a halo and add its width to every index.
// sass: expect ISETP
// sass: block 128
__global__ void guard_the_edge_after(float* x) {
  __shared__ float tile[128];
  int i = threadIdx.x;
  tile[i] = x[i];
  __syncthreads();
  x[i] = i > 0 ? tile[i - 1] : 0;
}

// A trap: with rows of five floats, only every fourth row starts at a multiple of 16 bytes.
// sass: expect LDS.128 == 1
__global__ void __launch_bounds__(128) aligned_rows_before(float4* y, const float* x) {
  __shared__ __align__(16) float tile[128 * 5];
  for (int j = 0; j < 5; j++) tile[j * 128 + threadIdx.x] = x[j * 128 + threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = *reinterpret_cast<float4*>(&tile[threadIdx.x * 5]);
}

// Pad a row by whole vectors, so that each starts at a multiple of the access's width.
// sass: expect LDS.128 == 1
__global__ void __launch_bounds__(128) aligned_rows_after(float4* y, const float* x) {
  __shared__ __align__(16) float tile[128 * 12];
  for (int j = 0; j < 12; j++) tile[j * 128 + threadIdx.x] = x[j * 128 + threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = *reinterpret_cast<float4*>(&tile[threadIdx.x * 12]);
}

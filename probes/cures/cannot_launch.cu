// The cure for cannot-launch: registers or shared memory that no SM can give the block.
// sass: arch sm_90

// A trap: each of 1,024 threads needs over 64 registers, and an SM has only 65,536.
// sass: limit registers > 64
// sass: block 1024
__global__ void bound_the_block_before(float* x, int n) {
  float v[72];
  for (int j = 0; j < 72; j++) v[j] = x[j * 1024 + threadIdx.x];
  for (int i = 0; i < n; i++)
    for (int j = 0; j < 72; j++) v[j] = v[j] * v[(j + 1) % 72] + 1;
  for (int j = 0; j < 72; j++) x[j * 1024 + threadIdx.x] = v[j];
}

// Launch a smaller block, or give its size in __launch_bounds__ so that ptxas keeps within it.
// The results are the same; check what spills.
// sass: limit registers <= 64
// sass: block 1024
// sass: proves bound_the_block_before with problems.py:two_steps
__global__ void __launch_bounds__(1024) bound_the_block_after(float* x, int n) {
  float v[72];
  for (int j = 0; j < 72; j++) v[j] = x[j * 1024 + threadIdx.x];
  for (int i = 0; i < n; i++)
    for (int j = 0; j < 72; j++) v[j] = v[j] * v[(j + 1) % 72] + 1;
  for (int j = 0; j < 72; j++) x[j * 1024 + threadIdx.x] = v[j];
}

// A trap: four stages of 64 KiB are more dynamic shared memory than a block can have.
// sass: expect STS == 4
__global__ void fewer_stages_before(float* x) {
  extern __shared__ float stages[][16384];  // launched with 4 * 65536 bytes
  for (int s = 0; s < 4; s++) stages[s][threadIdx.x] = x[s * 1024 + threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = stages[blockIdx.x % 4][threadIdx.x ^ 1];
}

// Keep fewer stages or smaller tiles in shared memory. The limit differs between GPUs, so choose
// them from cudaDevAttrMaxSharedMemoryPerBlockOptin.
// sass: expect STS == 3
__global__ void fewer_stages_after(float* x) {
  extern __shared__ float stages[][16384];  // launched with 3 * 65536 bytes
  for (int s = 0; s < 3; s++) stages[s][threadIdx.x] = x[s * 1024 + threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = stages[blockIdx.x % 3][threadIdx.x ^ 1];
}

// The cure for generic-access: a generic access that is known to be shared or global.
// sass: arch sm_90

// A trap: a pointer that has been an integer loses its address space, so the load is a generic LD.
// sass: expect LD == 1
// sass: forbid LDS
__global__ void __launch_bounds__(256) keep_address_space_before(float* x) {
  __shared__ __align__(1024) float tile[256];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = *reinterpret_cast<float*>(reinterpret_cast<size_t>(tile + threadIdx.x) ^ 128);
}

// Do the arithmetic on an index and add it to the array, so that the pointer is never an integer.
// The results are the same.
// sass: expect LDS == 1
// sass: forbid @generic
// sass: proves keep_address_space_before with problems.py:in_place
__global__ void __launch_bounds__(256) keep_address_space_after(float* x) {
  __shared__ float tile[256];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x ^ 32];
}

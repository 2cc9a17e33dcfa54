// Its macros change one kernel from build to build.
extern "C" __global__ void __launch_bounds__(BOUND) changed(float* x, int pitch) {
  __shared__ float tile[SHARED];
  tile[threadIdx.x] = x[STEP * threadIdx.x];
  __syncthreads();
  x[threadIdx.x * pitch] = tile[threadIdx.x ^ 1];
}
extern "C" __global__ void same(float* x) { x[64 * threadIdx.x] = 0; }

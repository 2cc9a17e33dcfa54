// One of each thing that a cubin holds besides code.
extern "C" __device__ int printf(const char*, ...);

__constant__ float coef[4] = {1, 2, 3, 4};
__device__ const int lut[4] = {5, 6, 7, 8};
__device__ int zeroed[5];
__device__ const int* third = lut + 2;
__constant__ const float* second = coef + 1;

extern "C" __global__ void reads(float* x, char c, double d) {
  x[threadIdx.x] = coef[c] + lut[c] + zeroed[c] + *third + *second + d;
  printf("%d\n", c);
}

#if __CUDA_ARCH__ >= 900
#define CLUSTER __cluster_dims__(2, 3, 1)
#else
#define CLUSTER
#endif

extern "C" __global__ void CLUSTER __launch_bounds__(128) syncs(int* x, unsigned mask) {
  __shared__ int tile[128];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncwarp();
  int v = tile[threadIdx.x ^ 1];
  v += __shfl_xor_sync(mask, v, 2);
  asm volatile("bar.sync 3;");
  x[threadIdx.x] = v;
}

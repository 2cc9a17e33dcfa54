// Kernels whose verdicts depend on their launch.
extern "C" __global__ void column(float* y, const float* x, int pitch) {
  y[threadIdx.x] = x[threadIdx.x * pitch];
}

struct View {
  const float* data;
  short flags, step;
};
extern "C" __global__ void viewed(float* y, View x) { y[threadIdx.x] = x.data[threadIdx.x * x.step]; }

extern "C" __global__ void flattened(float* y, const float* x, int width, int row_step, int step) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[i / width * row_step + i % width * step];
}

// Its rows are whole warps only in a block that is 32 wide.
template <typename T, int WIDTH, int THREADS>
__global__ void tile(T* x) {
  x[threadIdx.y * 1024 + threadIdx.x] = 0;
}
template __global__ void tile<float, 32, 256>(float*);
template __global__ void tile<float, 1, 64>(float*);

// With a step of 0, all threads store to one word.
extern "C" __global__ void staged(float* y, const float* x, int step) {
  __shared__ float slots[4096];
  slots[threadIdx.x * step] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = slots[threadIdx.x];
}

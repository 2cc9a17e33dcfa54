// Rewrites that are proved with no launch, for tests/mutants.py. Each follows its reference.
#define KERNEL(name) extern "C" __global__ void name(float* y, const float* x, float a, int n)
#define INDEX int(blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(axpy) {
  if (INDEX < n) y[INDEX] += a * x[INDEX];
}
KERNEL(true_axpy) {
  if (INDEX >= n) return;
  y[INDEX] = fmaf(x[INDEX], a, y[INDEX]);
}

KERNEL(doubled) {
#pragma unroll 1
  for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) y[i] = 2 * x[i];
}
KERNEL(true_doubled) {
#pragma unroll 1
  for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) y[i] = x[i] + x[i];
}

KERNEL(pairs) {
  float u = x[2 * INDEX], v = x[2 * INDEX + 1];
  y[2 * INDEX] = fmaxf(u, a), y[2 * INDEX + 1] = fminf(v, u);
}
KERNEL(true_pairs) {
  float u = x[2 * INDEX], v = x[2 * INDEX + 1];
  y[2 * INDEX + 1] = fminf(u, v), y[2 * INDEX] = fmaxf(a, u);
}

KERNEL(neighbours) {
  __shared__ float held[1024];
  held[threadIdx.x] = x[INDEX];
  __syncthreads();
  if (INDEX < n) y[INDEX] = held[threadIdx.x ^ 33] - held[threadIdx.x];
}
KERNEL(true_neighbours) {
  __shared__ float held[1024];
  held[threadIdx.x] = x[INDEX];
  __syncthreads();
  if (n > INDEX) y[INDEX] = -held[threadIdx.x] + held[threadIdx.x ^ 33];
}

KERNEL(butterfly) {
  float sum = x[INDEX];
  for (int step = 2; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 4 == 0) y[INDEX / 4] = a * sum;
}
KERNEL(true_butterfly) {
  float sum = x[INDEX];
  for (int step = 2; step; step /= 2) sum = __shfl_xor_sync(~0u, sum, step) + sum;
  if (!(threadIdx.x & 3)) y[INDEX / 4] = sum * a;
}

// Kernels for `time`, each of which shows one thing that a launch can do.
#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL empty() {}
KERNEL scale(float* y, const float* x, long long n) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
KERNEL gather(float* y, const float* table, const int* at) { y[THREAD] = table[at[THREAD]]; }
KERNEL count(unsigned* bins, const int* at) { atomicAdd(bins + at[THREAD], 1); }
KERNEL compact(float* y, unsigned* count, const float* x) {
  if (x[THREAD] > 0) y[atomicAdd(count, 1)] = x[THREAD];
}

KERNEL columns(float* y, const float* x, int pitch) {
  __shared__ float tile[32 * 33];
  tile[threadIdx.y * pitch + threadIdx.x] = x[blockIdx.x * 1024 + threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  float turned = tile[threadIdx.x * pitch + threadIdx.y];  // <b>down a column</b>
  y[blockIdx.x * 1024 + threadIdx.y * 32 + threadIdx.x] = turned;
}

// Block b goes `first + growth * b` times around one loop, and then `second` times around another.
KERNEL phases(float* y, int first, int growth, int second) {
  float v = THREAD;
#pragma unroll 1
  for (int i = 0; i < first + growth * blockIdx.x; i++) v = v * v + 1;
#pragma unroll 1
  for (int i = 0; i < second; i++) v = __sinf(__sinf(__sinf(__sinf(v))));
  y[THREAD] = v;
}

KERNEL queue(float* y, const float* x, int* next, int tiles) {
  __shared__ int tile;
  while (true) {
    __syncthreads();
    if (threadIdx.x == 0) tile = atomicAdd(next, 1);
    __syncthreads();
    if (tile >= tiles) return;
    y[tile * 256 + threadIdx.x] = x[tile * 256 + threadIdx.x] + 1;
  }
}
KERNEL chained(volatile int* flags) {
  while (blockIdx.x && !flags[blockIdx.x - 1]) {}
  flags[blockIdx.x] = 1;
}
KERNEL sleeps(float* y) {
  __nanosleep(100);
  y[THREAD] = 1;
}

// An array that is indexed at run time lives in local memory.
KERNEL locals(float* y, int mask) {
  float kept[256], sum = 0;
  for (int i = 0; i <= mask; i++) kept[i] = i;
  for (int i = 0; i < 256; i++) sum += kept[i & mask]++;
  y[THREAD] = sum;
}

// A block reads its row twice, and all blocks read the same gains.
KERNEL normalise(float* y, const float* x, const float* gains, int n) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 256) sum += x[blockIdx.x * n + i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += 256) y[blockIdx.x * n + i] = x[blockIdx.x * n + i] / sum * gains[i];
}

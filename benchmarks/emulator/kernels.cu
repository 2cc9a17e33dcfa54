// Ten ordinary kernels. loops.c and simulated.py do the same work. Each has n outputs or n inputs.
#define KERNEL(name) extern "C" __global__ void name(float* y, const float* x, int n)
#define I (blockIdx.x * blockDim.x + threadIdx.x)
constexpr int SIDE = 256;

KERNEL(saxpy) {
  if (I < n) y[I] += 2.5f * x[I];
}

KERNEL(stencil) {
  int i = I;
  if (i >= SIDE && i < n - SIDE) y[i] = x[i] - 0.25f * (x[i - 1] + x[i + 1] + x[i - SIDE] + x[i + SIDE]);
}

KERNEL(filter) {
  float sum = 0;
  if (I + 32 > n) return;
  for (int k = 0; k < 32; k++) sum += x[I + k] * x[k];
  y[I] = sum;
}

// An n / 256 by 256 matrix, times its own first 256 rows.
KERNEL(matmul) {
  __shared__ float a[16][16], b[16][16];
  int tx = threadIdx.x % 16, ty = threadIdx.x / 16;
  int row = blockIdx.x / 16 * 16 + ty, column = blockIdx.x % 16 * 16 + tx;
  float sum = 0;
  for (int k = 0; k < SIDE; k += 16) {
    a[ty][tx] = x[row * SIDE + k + tx];
    b[ty][tx] = x[(k + ty) * SIDE + column];
    __syncthreads();
    for (int j = 0; j < 16; j++) sum += a[ty][j] * b[j][tx];
    __syncthreads();
  }
  y[row * SIDE + column] = sum;
}

KERNEL(total) {
  __shared__ float partial[8];
  float sum = 0;
  for (int i = I; i < n; i += gridDim.x * blockDim.x) sum += x[i];
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int w = 1; w < 8; w++) sum += partial[w];
    y[blockIdx.x] = sum;
  }
}

KERNEL(histogram) {
  __shared__ int bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = I; i < n; i += gridDim.x * blockDim.x) atomicAdd(bins + (int)(x[i] * 256), 1);
  __syncthreads();
  atomicAdd((int*)y + threadIdx.x, bins[threadIdx.x]);
}

KERNEL(gelu) {
  float v = 4 * x[I] - 2;
  y[I] = v / (1 + expf(-1.5957691f * (v + 0.044715f * v * v * v)));
}

KERNEL(gravity) {
  float pull = 0;
  for (int j = 0; j < SIDE; j++) {
    float d = x[j] - x[I], r = rsqrtf(d * d + 0.01f);
    pull += d * r * r * r;
  }
  y[I] = pull;
}

KERNEL(mandelbrot) {
  float re = 3.f * (I % SIDE) / SIDE - 2, im = (float)(I / SIDE) / (n / SIDE), a = 0, b = 0;
  int steps = 0;
  for (; steps < 100 && a * a + b * b < 4; steps++) {
    float next = a * a - b * b + re;
    b = 2 * a * b + im, a = next;
  }
  y[I] = steps;
}

KERNEL(hash) {
  unsigned h = I;
  for (int round = 0; round < 16; round++) h = (h ^ h >> 15) * 0x2c1b3c6d + round;
  y[I] = h >> 8;
}

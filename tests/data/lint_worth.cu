// Everyday kernels. One named CHECK__what fails that check, and one named CHECK__hint_what gets
// only a hint from it. One named CHECK__none_what has no finding of that check.
#include <cuda/atomic>

#define KERNEL extern "C" __global__ void
#define AT (blockIdx.x * blockDim.x + threadIdx.x)
#define STRIDE(i, n) for (int i = AT; i < n; i += gridDim.x * blockDim.x)

KERNEL warp_reduce__count(int* total, const int* x, int n) {
  int s = 0;
  STRIDE(i, n) s += x[i] > 0;
  for (int d = 16; d; d /= 2) s += __shfl_down_sync(~0u, s, d);
  if (threadIdx.x % 32 == 0) atomicAdd(total, s);
}

KERNEL warp_reduce__block_max(int* y, const int* x, int n) {
  __shared__ int part[32];
  int m = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) m = max(m, x[blockIdx.x * n + i]);
  for (int d = 16; d; d /= 2) m = max(m, __shfl_xor_sync(~0u, m, d));
  if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = m;
  __syncthreads();
  if (threadIdx.x == 0) { for (int w = 1; w < 8; ++w) m = max(m, part[w]); y[blockIdx.x] = m; }
}

KERNEL stray_fp64__gelu(float* y, const float* x, int n) {
  STRIDE(i, n) { float v = x[i]; y[i] = 0.5 * v * (1.f + tanhf(0.79788f * (v + 0.044715f * v * v * v))); }
}

KERNEL stray_fp64__adam(float* __restrict__ p, float* __restrict__ m, float* __restrict__ v, const float* __restrict__ g, float lr, float b1, float b2, int n) {
  int i = AT; if (i >= n) return;
  float a = b1 * m[i] + (1 - b1) * g[i], b = b2 * v[i] + (1 - b2) * g[i] * g[i];
  m[i] = a, v[i] = b; p[i] -= lr * a / float(sqrtf(b) + 1e-8);
}

KERNEL stray_fp64__norm(float* __restrict__ y, const float* __restrict__ x, int n) {
  float s = 0; x += blockIdx.x * n; y += blockIdx.x * n;
  for (int i = threadIdx.x; i < n; i += 32) s += x[i] * x[i];
  for (int d = 16; d; d /= 2) s += __shfl_xor_sync(~0u, s, d);
  float r = rsqrtf(s / n + 1e-5f);
  for (int i = threadIdx.x; i < n; i += 32) y[i] = x[i] * r * 0.1;
}

KERNEL division__im2col(float* __restrict__ y, const float* __restrict__ x, int n, int w, int h, int c) {
  STRIDE(i, n) y[i] = x[((i / w / h) % c * h + i / w % h) * w + i % w + 1];
}

KERNEL division__bias(float* __restrict__ y, const float* __restrict__ b, int n, int c) { STRIDE(i, n) y[i] += b[i % c]; }

KERNEL division__bias64(float* __restrict__ y, const float* __restrict__ b, size_t n, size_t c) {
  size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x; if (i < n) y[i] += b[i % c];
}

KERNEL division__index64(float* __restrict__ y, const float* __restrict__ x, long n, long w, long h, long s) {
  long i = blockIdx.x * long(blockDim.x) + threadIdx.x; if (i < n) y[i] = x[i / w / h * s + i / w % h * 7 * w + i % w];
}

KERNEL __launch_bounds__(256) bank_conflict__transpose(float* y, const float* x, int n) {
  __shared__ float t[32][32]; int tx = threadIdx.x % 32, ty = threadIdx.x / 32;
  for (int j = 0; j < 32; j += 8) t[ty + j][tx] = x[(blockIdx.y * 32 + ty + j) * n + blockIdx.x * 32 + tx];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) y[(blockIdx.x * 32 + ty + j) * n + blockIdx.y * 32 + tx] = t[tx][ty + j];
}

KERNEL __launch_bounds__(256) bank_conflict__gemm(float* C, const float* A, const float* B, int n) {
  __shared__ float a[16][16], b[16][16]; int tx = threadIdx.x % 16, ty = threadIdx.x / 16; float s = 0;
  for (int k = 0; k < n; k += 16) {
    a[tx][ty] = A[(blockIdx.y * 16 + ty) * n + k + tx]; b[ty][tx] = B[(k + ty) * n + blockIdx.x * 16 + tx];
    __syncthreads();
    for (int j = 0; j < 16; ++j) s += a[j][ty] * b[j][tx];
    __syncthreads();
  }
  C[(blockIdx.y * 16 + ty) * n + blockIdx.x * 16 + tx] = s;
}

KERNEL __launch_bounds__(128) bank_conflict__two_ways(float* y, int n) {
  __shared__ float t[512];
  for (int j = 0; j < 4; ++j) t[j * 128 + threadIdx.x] = y[j * 128 + threadIdx.x];
  __syncthreads(); float s = 0;
  for (int i = 0; i < n; ++i) s = s * t[2 * threadIdx.x + (i & 255)] + 1;
  y[AT] = s;
}

KERNEL local_memory__topk(float* y, const float* __restrict__ x, int n) {
  float best[8]; for (float& b : best) b = -1e30f;
  for (int i = 0; i < n; ++i) { float v = x[i * 4096 + AT]; int j = 7; if (v > best[7]) {
#pragma unroll 1
    while (j && best[j - 1] < v) best[j] = best[j - 1], --j; best[j] = v; } }
  for (int j = 0; j < 8; ++j) y[j * 4096 + AT] = best[j];
}

KERNEL __launch_bounds__(1024, 2) local_memory__spill(float* y, const float* __restrict__ x, int n) {
  float c[6][5] = {};
  for (int k = 0; k < n; ++k) { float a[6], b[5];
    for (int i = 0; i < 6; ++i) a[i] = x[(k * 11 + i) * 1024 + AT];
    for (int i = 0; i < 5; ++i) b[i] = x[(k * 11 + 6 + i) * 1024 + AT];
    for (int i = 0; i < 6; ++i) for (int j = 0; j < 5; ++j) c[i][j] += a[i] * b[j]; }
  for (int i = 0; i < 30; ++i) y[i * 1024 + AT] = c[i / 5][i % 5];
}

KERNEL narrow_access__rgba(unsigned char* __restrict__ y, const unsigned char* __restrict__ x) {
  int i = AT; y[i] = (77 * x[4 * i] + 150 * x[4 * i + 1] + 29 * x[4 * i + 2]) * x[4 * i + 3] >> 16;
}

KERNEL narrow_access__complex(float* __restrict__ y, const float* __restrict__ x, int n) {
  STRIDE(i, n) y[i] = sqrtf(x[2 * i] * x[2 * i] + x[2 * i + 1] * x[2 * i + 1]);
}

KERNEL serial_loads__add_rows(float* y, const float* x, int pitch) {
  for (int j = 0; j < 4; ++j) y[j * pitch + AT] += x[j * pitch + AT];
}

KERNEL narrow_access__magnitude(float* __restrict__ y, const float* x) { y[AT] = x[2 * AT] * x[2 * AT + 1]; }

KERNEL serial_loads__block_stride(float* y, const float* x, int n) {
  int step = blockDim.x;
#pragma unroll 4
  for (int i = threadIdx.x; i < n; i += step) y[blockIdx.x * n + i] = 2 * x[blockIdx.x * n + i];
}

KERNEL stray_fp64__quotient(float* x, float a, float b) { x[AT] = x[AT] / (1.0 - a) / (1.0 - b); }

KERNEL serial_loads__axpy(float* y, const float* x, float a, int n) {
  for (int j = 0; j < 8; ++j) y[blockIdx.x * 2048 + j * 256 + threadIdx.x] = a * x[blockIdx.x * 2048 + j * 256 + threadIdx.x];
}
__constant__ float lut[256];

KERNEL constant_divergent__gamma(float* __restrict__ y, const unsigned char* __restrict__ x, int n) { STRIDE(i, n) y[i] = lut[x[i]]; }

KERNEL slow_convert__rows(char4* __restrict__ y, const float4* __restrict__ x, int n) {
  float m = 0; x += blockIdx.x * n;
  for (int i = threadIdx.x; i < n; i += 32) m = fmaxf(m, fmaxf(fmaxf(x[i].x, x[i].y), fmaxf(x[i].z, x[i].w)));
  for (int d = 16; d; d /= 2) m = fmaxf(m, __shfl_xor_sync(~0u, m, d));
  auto q = [s = 127 / m](float v) { return (signed char)max(-127, min(127, __float2int_rn(v * s))); };
  for (int i = threadIdx.x; i < n; i += 32) y[blockIdx.x * n + i] = make_char4(q(x[i].x), q(x[i].y), q(x[i].z), q(x[i].w));
}
struct P { float x, y, z, vx, vy, vz, m, q, r, age; };

KERNEL uncoalesced__particles(P* p, float dt) { p[AT].age += dt; }

KERNEL uncoalesced__gemv(float* y, const float* __restrict__ a, const float* __restrict__ x, int n) {
  float s = 0; for (int j = 0; j < n; ++j) s += a[AT * n + j] * x[j]; y[AT] = s;
}

KERNEL contended_atomic__dot(float* y, const float* a, const float* b, int n) { float s = 0; STRIDE(i, n) s += a[i] * b[i]; atomicAdd(y, s); }

// The same faults, where they matter little or the cure does not fit.
__device__ __forceinline__ float work(float v) {
  for (int k = 0; k < 400; ++k) v = v * v + k;
  return v;
}

KERNEL stray_fp64__hint_small_part(float* x) { x[AT] = work(x[AT] * 0.1); }

KERNEL stray_fp64__hint_one_thread(float* mean, const float* sum) {
  if (threadIdx.x == 0) mean[blockIdx.x] = sum[blockIdx.x] * 0.001;
}

KERNEL division__hint_own_divisor(int* __restrict__ y, const int* __restrict__ counts) {
#pragma unroll 1
  for (int i = threadIdx.x; i < 65536; i += 1024) y[i] /= counts[i];
}

struct Lengths { int of[256]; };
KERNEL constant_divergent__hint_upload(int* y, Lengths lengths) { y[threadIdx.x] = lengths.of[threadIdx.x]; }

KERNEL __launch_bounds__(128) bank_conflict__hint_staging(float* y, const float* x, int n) {
  __shared__ float t[256];
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    t[2 * threadIdx.x] = x[i * 128 + threadIdx.x];
    __syncthreads();
    y[i * 128 + threadIdx.x] = t[threadIdx.x & ~1];
    __syncthreads();
  }
}

KERNEL serial_loads__hint_neighbours(char* y, const char* x, int size) {
#pragma unroll 4
  for (int j = 0; j < size; ++j) y[size_t(AT) * size + j] = x[size_t(AT) * size + j];
}

KERNEL narrow_access__hint_lone_pair(int* __restrict__ y, const int* a, const int* b, const int* c) {
  y[AT] = a[2 * AT] * a[2 * AT + 1] + b[AT] * c[AT];
}

struct Ray { float v[10]; };
KERNEL uncoalesced__hint_whole_records(float* __restrict__ y, const Ray* rays, int n) {
#pragma unroll 1
  for (int i = AT; i < n; i += 4096) {
    float sum = 0;
    for (float v : rays[i].v) sum += v;
    y[i] = sum;
  }
}

KERNEL slow_convert__hint_scattered(char* __restrict__ y, const float* x, int n, int w) {
#pragma unroll 1
  for (int i = AT; i < n; i += 4096) y[i] = fminf(fmaxf(x[i] * x[i + w] + x[i + n] * x[i - w], -127.f), 127.f);
}

KERNEL serial_loads__hint_grid_stride(float* y, const float* x, int n) {
  int step = gridDim.x * blockDim.x;
#pragma unroll 4
  for (int i = AT; i < n; i += step) y[i] = 2 * x[i];
}

KERNEL division__hint_probe(int* slots, const int* keys, const int* table, unsigned size) {
  unsigned at = keys[AT];
  do at = (at + 1) % size;
  while (table[at] != keys[AT]);
  slots[AT] = at;
}

KERNEL division__hint_hash(size_t* keys, size_t size) {
  size_t key = keys[AT] * 0x9e3779b97f4a7c15;
  keys[AT] = (key ^ key >> 29) % size;
}

// A short pass over memory fails, though the loops after it take far longer.
KERNEL division__first_pass(float* __restrict__ y, const float* __restrict__ x, int n, int w) {
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += 128) y[i] = x[i % w];
  float v = x[AT];
#pragma unroll 1
  for (int i = 0; i < n; ++i) v = work(v);
  y[n + AT] = v;
}

KERNEL stray_fp64__none_computed_bound(float* y, const float* x, double low, double high) {
  y[AT] = x[AT] > (low + high) * 0.5;
}

KERNEL local_memory__none_generic_atomic(unsigned** flags, unsigned v) {
  cuda::atomic_ref<unsigned>(*flags[AT]).store(v, cuda::memory_order_relaxed);
}

KERNEL stray_fp64__doubled(int* steps, int most) {
  float cx = AT * 0.003f - 2, cy = blockIdx.y * 0.003f - 1, x = 0, y = 0;
  int i = 0;
  for (; i < most && x * x + y * y < 4; ++i) { float t = x * x - y * y + cx; y = 2.0 * x * y + cy; x = t; }
  steps[AT] = i;
}

KERNEL uncoalesced__unrolled_chunks(float* __restrict__ y, const float* __restrict__ x) {
  int first = AT * 64;
  for (int i = 0; i < 64; ++i) y[first + i] = 2 * x[first + i];
}

KERNEL local_memory__hint_kilobytes(float* y, const float* __restrict__ x, int n) {
  float table[1024];
  for (int i = 0; i < n; ++i) table[i] = x[i * 4096 + AT];
  for (int i = 0; i < n; ++i) y[i * 4096 + AT] = table[n - 1 - i];
}

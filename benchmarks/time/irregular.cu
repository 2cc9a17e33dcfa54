// Gathers, histograms, sorts, divergent work and matrix products.
#include <mma.h>

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

KERNEL gather(float* y, const float* table, const int* at) { y[THREAD] = table[at[THREAD]]; }
KERNEL scatter(float* y, const float* x, const int* at) { y[at[THREAD]] = x[THREAD]; }
KERNEL scatter_add(float* y, const float* x, const int* at) { atomicAdd(y + at[THREAD], x[THREAD]); }
template <class T> __device__ void rows_of(T* y, const T* table, const int* at, int width) {
  for (int i = threadIdx.x; i < width; i += blockDim.x) y[blockIdx.x * width + i] = table[at[blockIdx.x] * width + i];
}
KERNEL embed(half* y, const half* table, const int* at, int width) { rows_of(y, table, at, width); }
KERNEL embed_wide(uint4* y, const uint4* table, const int* at, int width) { rows_of(y, table, at, width); }
KERNEL sparse_rows(float* y, const float* values, const int* columns, const float* x, int row_step, int step) {
  float v = 0;
  for (int k = 0; k < 16; k++) v += values[THREAD * row_step + k * step] * x[columns[THREAD * row_step + k * step]];
  y[THREAD] = v;
}
KERNEL descend(int* y, const float* tree, const float* x, int levels) {
  float v = x[THREAD];
  int node = 1;
  for (int level = 0; level < levels; level++, v = 2 * v - floorf(2 * v)) node = 2 * node + (v > tree[node]);
  y[THREAD] = node;
}

KERNEL histogram_global(unsigned* bins, const unsigned char* x, int n) {
  for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) atomicAdd(bins + x[i], 1);
}
template <class T> __device__ void in_shared(T* bins, const unsigned char* x, int n) {
  __shared__ T counts[256];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) atomicAdd(counts + x[i], T(1));
  __syncthreads();
  atomicAdd(bins + threadIdx.x, counts[threadIdx.x]);
}
KERNEL histogram_shared(unsigned* bins, const unsigned char* x, int n) { in_shared(bins, x, n); }
KERNEL histogram_floats(float* bins, const unsigned char* x, int n) { in_shared(bins, x, n); }

template <bool Shuffles> __device__ void bitonic(float* x) {
  __shared__ float s[512];
  int t = threadIdx.x;
  float v = x[THREAD];
  for (int run = 2; run <= 512; run *= 2)
    for (int d = run / 2; d; d /= 2) {
      float other;
      if (Shuffles && d < 32) other = __shfl_xor_sync(~0u, v, d);
      else {
        s[t] = v;
        __syncthreads();
        other = s[t ^ d];
        __syncthreads();
      }
      v = !(t & run) == !(t & d) ? fminf(v, other) : fmaxf(v, other);
    }
  x[THREAD] = v;
}
KERNEL bitonic_shared(float* x) { bitonic<false>(x); }
KERNEL bitonic_shuffles(float* x) { bitonic<true>(x); }
KERNEL sort_by_rank(float* y, const float* x) {
  __shared__ float s[256];
  float v = s[threadIdx.x] = x[THREAD];
  __syncthreads();
  int rank = 0;
  for (int i = 0; i < 256; i++) rank += s[i] < v;
  y[blockIdx.x * 256 + rank] = v;
}
KERNEL sort_by_swaps(float* y, const float* x) {
  __shared__ float s[256];
  int t = threadIdx.x;
  s[t] = x[blockIdx.x * 256 + t], s[t + 128] = x[blockIdx.x * 256 + t + 128];
  for (int phase = 0; phase < 256; phase++) {
    __syncthreads();
    int i = 2 * t + phase % 2;
    if (i < 255 && s[i] > s[i + 1]) { float v = s[i]; s[i] = s[i + 1], s[i + 1] = v; }
  }
  __syncthreads();
  y[blockIdx.x * 256 + t] = s[t], y[blockIdx.x * 256 + t + 128] = s[t + 128];
}
KERNEL top_by_insertion(float* y, const float* x, int n, int k) {
  float best[16];
  for (int j = 0; j < k; j++) best[j] = -INFINITY;
  for (int i = 0; i < n; i++) {
    float v = x[i * gridDim.x * blockDim.x + THREAD];
    int j = k - 1;
    if (v <= best[j]) continue;
    for (; j && best[j - 1] < v; j--) best[j] = best[j - 1];
    best[j] = v;
  }
  y[THREAD] = best[k - 1];
}
KERNEL top_by_network(float* y, const float* x, int n) {
  float best[8];
  for (float& b : best) b = -INFINITY;
  for (int i = 0; i < n; i++) {
    float v = x[i * gridDim.x * blockDim.x + THREAD];
    for (float& b : best) { float low = fminf(b, v); b = fmaxf(b, v), v = low; }
  }
  y[THREAD] = best[7];
}

template <class T> __device__ void escape(int* y, int n, int most) {
  T a = T(3) * THREAD / n - 2, b = T(3) * ROW / n - T(1.5), re = 0, im = 0;
  int i = 0;
  for (; i < most && re * re + im * im < 4; i++) { T next = re * re - im * im + a; im = 2 * re * im + b, re = next; }
  y[ROW * n + THREAD] = i;
}
KERNEL mandelbrot(int* y, int n, int most) { escape<float>(y, n, most); }
KERNEL mandelbrot_doubles(int* y, int n, int most) { escape<double>(y, n, most); }
KERNEL gcd_by_division(unsigned* y, const unsigned* p, const unsigned* q) {
  unsigned a = p[THREAD], b = q[THREAD];
  while (b) { unsigned rest = a % b; a = b, b = rest; }
  y[THREAD] = a;
}
KERNEL gcd_by_shifts(unsigned* y, const unsigned* p, const unsigned* q) {
  unsigned a = p[THREAD] | 1, b = q[THREAD];
  while (b) { b >>= __ffs(b) - 1; unsigned low = min(a, b); b = max(a, b) - low, a = low; }
  y[THREAD] = a;
}
KERNEL materials(float* y, const float* x, int shift, int n) {
  float v = x[THREAD];
  switch (threadIdx.x >> shift & 3) {
    case 0: for (int i = 0; i < n; i++) v = v * v * 0.5f + 0.1f; break;
    case 1: for (int i = 0; i < n; i++) v = __sinf(v) + 0.3f; break;
    case 2: for (int i = 0; i < n; i++) v = fmaxf(v * 0.9f, -v) + 0.01f; break;
    default: for (int i = 0; i < n; i++) v = rsqrtf(v * v + 1);
  }
  y[THREAD] = v;
}
template <bool Fast> __device__ void attract(float4* y, const float4* bodies, int n) {
  __shared__ float4 tile[128];
  float4 p = bodies[THREAD], force = {};
  for (int first = 0; first < n; first += 128) {
    __syncthreads();
    tile[threadIdx.x] = bodies[first + threadIdx.x];
    __syncthreads();
#pragma unroll 8
    for (float4 q : tile) {
      float a = q.x - p.x, b = q.y - p.y, c = q.z - p.z, r = a * a + b * b + c * c + 0.01f;
      float s = Fast ? q.w * rsqrtf(r * r * r) : q.w / (r * sqrtf(r));
      force.x += a * s, force.y += b * s, force.z += c * s;
    }
  }
  y[THREAD] = force;
}
KERNEL bodies(float4* y, const float4* x, int n) { attract<false>(y, x, n); }
KERNEL bodies_fast(float4* y, const float4* x, int n) { attract<true>(y, x, n); }
KERNEL hash_rounds(unsigned* y, int n) {
  unsigned a = THREAD, b = 1, c = 2, d = 3;
  for (int i = 0; i < n; i++) {
    a += b, d = __funnelshift_l(d ^ a, d ^ a, 16), c += d, b = __funnelshift_l(b ^ c, b ^ c, 12);
  }
  y[THREAD] = a ^ b ^ c ^ d;
}

KERNEL gemv_by_thread(float* y, const float* a, const float* x, int n) {
  float v = 0;
  for (int k = 0; k < n; k++) v += a[THREAD * n + k] * x[k];
  y[THREAD] = v;
}
KERNEL gemv_by_warp(float* y, const float* a, const float* x, int n) {
  float v = 0;
  for (int k = threadIdx.x % 32; k < n; k += 32) v += a[THREAD / 32 * n + k] * x[k];
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  if (threadIdx.x % 32 == 0) y[THREAD / 32] = v;
}
KERNEL gemm_naive(float* c, const float* a, const float* b, int n) {
  float v = 0;
  for (int k = 0; k < n; k++) v += a[ROW * n + k] * b[k * n + THREAD];
  c[ROW * n + THREAD] = v;
}
// A block is 16 by 16 threads, and each has R by R results.
template <int R> __device__ void tiled(float* c, const float* a, const float* b, int n) {
  __shared__ float left[16 * R][16], right[16][16 * R];
  int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 16 * R, side = blockIdx.x * 16 * R;
  float sums[R][R] = {};
  for (int first = 0; first < n; first += 16) {
    for (int i = 0; i < R; i++) {
      left[y + 16 * i][x] = a[(top + y + 16 * i) * n + first + x];
      right[y][x + 16 * i] = b[(first + y) * n + side + x + 16 * i];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < R; i++)
        for (int j = 0; j < R; j++) sums[i][j] += left[y + 16 * i][k] * right[k][x + 16 * j];
    __syncthreads();
  }
  for (int i = 0; i < R; i++)
    for (int j = 0; j < R; j++) c[(top + y + 16 * i) * n + side + x + 16 * j] = sums[i][j];
}
KERNEL gemm_tiled(float* c, const float* a, const float* b, int n) { tiled<1>(c, a, b, n); }
KERNEL gemm_2x2(float* c, const float* a, const float* b, int n) { tiled<2>(c, a, b, n); }
KERNEL gemm_8x8(float* c, const float* a, const float* b, int n) { tiled<8>(c, a, b, n); }
template <int R> __device__ void by_fragments(float* c, const half* a, const half* b, int n) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> left[R];
  fragment<matrix_b, 16, 16, 16, half, col_major> right[R];
  fragment<accumulator, 16, 16, 16, float> sums[R][R];
  int top = ROW * 16 * R, side = THREAD / 32 * 16 * R;
  for (auto& row : sums)
    for (auto& sum : row) fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    for (int i = 0; i < R; i++) {
      load_matrix_sync(left[i], a + (top + 16 * i) * n + k, n);
      load_matrix_sync(right[i], b + (side + 16 * i) * n + k, n);
    }
    for (int i = 0; i < R; i++)
      for (int j = 0; j < R; j++) mma_sync(sums[i][j], left[i], right[j], sums[i][j]);
  }
  for (int i = 0; i < R; i++)
    for (int j = 0; j < R; j++) store_matrix_sync(c + (top + 16 * i) * n + side + 16 * j, sums[i][j], n, mem_row_major);
}
KERNEL wmma_1x1(float* c, const half* a, const half* b, int n) { by_fragments<1>(c, a, b, n); }
KERNEL wmma_4x4(float* c, const half* a, const half* b, int n) { by_fragments<4>(c, a, b, n); }

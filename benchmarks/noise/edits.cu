// Ordinary edits to ordinary kernels: each is built once plain, and once with -DNEW.
// A `launch:` line has the grid (the old one and the new, if they differ) and n. M is 2^20.
#include <cuda_fp16.h>

#ifdef NEW
#define V(old, new) new
#else
#define V(old, new) old
#endif
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) \
  name(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ w, int n)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(unroll times)
#define T threadIdx.x
#define I (blockIdx.x * 256 + T)
#define STRIDED for (int i = I; i < n; i += gridDim.x * 256)
#define ROW for (int i = T; i < n; i += 256)

constexpr int more = V(1, 4), twice = V(4, 8);

template <class Op>
__device__ float warp_all(float v, Op op) {
  for (int step = 16; step; step /= 2) v = op(v, __shfl_xor_sync(~0u, v, step));
  return v;
}
template <class Op>
__device__ float block_all(float v, Op op) {
  __shared__ float partial[8];
  v = warp_all(v, op);
  __syncthreads();
  if (T % 32 == 0) partial[T / 32] = v;
  __syncthreads();
  for (int j = 0; j < 8; j++) v = j ? op(v, partial[j]) : partial[0];
  return v;
}
__device__ float block_sum(float v) { return block_all(v, [](float a, float b) { return a + b; }); }
__device__ float block_max(float v) { return block_all(v, [](float a, float b) { return fmaxf(a, b); }); }
__device__ float fast_silu(float v) { return __fdividef(v, 1 + __expf(-v)); }
__device__ float mish(float v) { return v * tanhf(log1pf(expf(v))); }
__device__ unsigned mix(unsigned h) { return (h ^ h >> 15) * 0x2c1b3c6d + 0x9e3779b9; }

template <class Op>
__device__ void on_halves(float* y, const float* x, Op op) {
  float4 v = ((const float4*)x)[I];
  __half* h = (__half*)&v;
  for (int j = 0; j < 8; j++) h[j] = op(float(h[j]));
  ((float4*)y)[I] = v;
}

// No loop.
// launch: 65536 | 0
KERNEL(exact_exp) { y[I] = V(__expf, expf)(x[I]); }
// launch: 65536 | 0
KERNEL(exact_gelu) { float v = x[I]; y[I] = V(fast_silu(1.702f * v), 0.5f * v * (1 + erff(0.7071f * v))); }
// launch: 65536 | 0
KERNEL(square_by_pow) { float v = fabsf(x[I]); y[I] = V(v * v, powf(v, 2.2f) + powf(v, 0.3f)); }
// launch: 16384 | 0
KERNEL(halves_mish) { on_halves(y, x, [](float v) { return V(fast_silu, mish)(v); }); }
// launch: 16384 | 0
KERNEL(halves_leaky) { on_halves(y, x, [](float v) { return V(fmaxf(v, 0), v > 0 ? v : 0.01f * v); }); }
// launch: 65536 | 4096
KERNEL(column_by_remainder) { y[I] = x[I] * w[V(I & 4095, I % n)]; }
// launch: 65536 | 0
KERNEL(bias_added) { y[I] = x[I] * 2 + V(0, w[T]); }
// launch: 16384 | 0
KERNEL(residual_added) {
  float4 v = ((const float4*)x)[I], r = V(v, ((const float4*)w)[I]);
  ((float4*)y)[I] = {v.x + r.x, v.y + r.y, v.z + r.z, v.w + r.w};
}
// launch: 65536 | 16*M
KERNEL(bounds_tested) { if (V(true, I < n)) y[I] = fast_silu(x[I]); }
// launch: 65536 | 0
KERNEL(rare_case_handled) {
  float v = x[I];
  if (V(false, v > 80)) v = mish(lgammaf(v));
  y[I] = fast_silu(v);
}
// launch: 65536 | 4096
KERNEL(wider_stencil) {
  const float* at = x + I + 2 * n + 2;
  float sum = 0;
  constexpr int r = V(1, 2);
  UNROLL(5) for (int a = -r; a <= r; a++) UNROLL(5) for (int b = -r; b <= r; b++) sum += at[a * n + b];
  y[I] = sum;
}
// launch: 65536 -> 16384 | 0
KERNEL(four_at_once) {
#ifdef NEW
  float4 v = ((const float4*)x)[I];
  ((float4*)y)[I] = {mish(v.x), mish(v.y), mish(v.z), mish(v.w)};
#else
  y[I] = mish(x[I]);
#endif
}
// launch: 32768 | 0
KERNEL(more_rounds) {
  unsigned h = I;
  UNROLL(64) for (int j = 0; j < V(20, 40); j++) h = mix(h);
  y[I] = h * 0x1p-32f;
}
// launch: 32768 | 0
KERNEL(one_more_round) {
  unsigned h = I;
  UNROLL(64) for (int j = 0; j < V(40, 41); j++) h = mix(h);
  y[I] = h * 0x1p-32f;
}
// launch: 65536 | 0
KERNEL(sum_in_shared) {
#ifdef NEW
  __shared__ float all[256];
  all[T] = x[I];
  UNROLL(8) for (int step = 128; step; step /= 2) {
    __syncthreads();
    if (T < step) all[T] += all[T + step];
  }
  if (T == 0) y[blockIdx.x] = all[0];
#else
  float sum = block_sum(x[I]);
  if (T == 0) y[blockIdx.x] = sum;
#endif
}
// launch: 65536 | 0
KERNEL(second_output) { float v = mish(x[I]); y[I] = v; V(, y[I + (16 << 20)] = -v); }

// Known trips.
// launch: 8192 | 0
KERNEL(newton_steps) {
  float v = fabsf(x[I]) + 1, r = 1;
  UNROLL(1) for (int j = 0; j < V(20, 32); j++) r = 0.5f * (r + __fdividef(v, r));
  y[I] = r;
}
// launch: 8192 | 0
KERNEL(newton_unrolled) {
  float v = fabsf(x[I]) + 1, r = 1;
  UNROLL(more) for (int j = 0; j < 30; j++) r = 0.5f * (r + __fdividef(v, r));
  y[I] = r;
}
// launch: 2112 | 400
KERNEL(setup_slower) {
  float a = x[I], b = 0;
  UNROLL(1) for (int j = 0; j < 3; j++) a = V(fast_silu, mish)(a);
  for (int i = 0; i < n; i++) b = __sinf(b + a) * __cosf(b);
  y[I] = b;
}
// launch: 2112 | 200
KERNEL(outer_slower) {
  float a = x[I];
  for (int i = 0; i < n; i++) {
    a = V(fast_silu, mish)(a);
    UNROLL(1) for (int j = 0; j < 3; j++) a = a * 0.5f + 0.1f;
  }
  y[I] = a;
}

// Several loops.
// launch: 4096 | 4096
KERNEL(softmax_exact) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float top = -1e30f, sum = 0;
  ROW top = fmaxf(top, x[i]);
  top = block_max(top);
  ROW sum += V(__expf, expf)(x[i] - top);
  sum = __fdividef(1, block_sum(sum));
  ROW y[i] = V(__expf, expf)(x[i] - top) * sum;
}
// launch: 4096 | 4096
KERNEL(softmax_online) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float top = -1e30f, sum = 0;
#ifdef NEW
  ROW {
    float v = x[i], higher = fmaxf(top, v);
    sum = sum * __expf(top - higher) + __expf(v - higher), top = higher;
  }
  float highest = block_max(top);
  sum *= __expf(top - highest), top = highest;
#else
  ROW top = fmaxf(top, x[i]);
  top = block_max(top);
  ROW sum += __expf(x[i] - top);
#endif
  sum = __fdividef(1, block_sum(sum));
  ROW y[i] = __expf(x[i] - top) * sum;
}
// launch: 4096 | 4096
KERNEL(norm_then_mish) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float sum = 0;
  ROW sum += x[i] * x[i];
  float scale = rsqrtf(block_sum(sum) * w[0] * w[0] + 1e-5f);
  ROW y[i] = V(x[i] * scale, mish(mish(x[i] * scale)));
}
// launch: 4096 | 4096
KERNEL(norm_with_gain) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float sum = 0;
  ROW sum += x[i] * x[i];
  float scale = rsqrtf(block_sum(sum) + 1e-5f);
  ROW y[i] = x[i] * scale * V(1, w[i]);
}
// launch: 4096 | 4096
KERNEL(norm_gains_a_pass) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float mean = 0, sum = 0;
#ifdef NEW
  ROW mean += mish(x[i]);
  mean = block_sum(mean) * 0x1p-12f;
#endif
  ROW sum += (x[i] - mean) * (x[i] - mean);
  float scale = rsqrtf(block_sum(sum) + 1e-5f);
  ROW y[i] = (x[i] - mean) * scale;
}
// launch: 1056 | 16*M
KERNEL(table_filled_exactly) {
  __shared__ float table[256];
  for (int j = T; j < 256; j += blockDim.x) table[j] = V(fast_silu, mish)(j / 32.f - 4);
  __syncthreads();
  STRIDED y[i] = table[__float_as_uint(x[i]) >> 8 & 31];
}
// launch: 1056 | 16*M
KERNEL(tail_handled) {
  for (int i = I; i < n / 4; i += gridDim.x * 256) {
    float4 v = ((const float4*)x)[i];
    ((float4*)y)[i] = {2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w};
  }
  V(, for (int i = n / 4 * 4 + I; i < n; i += gridDim.x * 256) y[i] = 2 * x[i]);
}
// launch: 8192 | 24
KERNEL(gains_its_loop) {
  float v = x[I];
  V(, for (int i = 0; i < n; i++)) v = mish(v + 0.5f);
  y[I] = v;
}
// launch: 2112 | 30
KERNEL(gains_an_inner_loop) {
  float a = x[I];
  UNROLL(1) for (int i = 0; i < n; i++) V(, UNROLL(1) for (int j = 0; j <= i; j++)) a = fast_silu(a + i);
  y[I] = a;
}

// One loop.
// launch: 1056 | 16*M
KERNEL(dot_unrolled) { float sum = 0; UNROLL(more) STRIDED sum += x[i] * w[i]; y[I] = sum; }
// launch: 1056 | 16*M
KERNEL(sum_compensated) {
  [[maybe_unused]] float sum = 0, lost = 0;
  STRIDED { V(sum += x[i], float v = x[i] - lost; float t = sum + v; lost = t - sum - v; sum = t); }
  y[I] = sum;
}
// launch: 1056 | 16*M
KERNEL(stream_clamped) { STRIDED y[i] = V(x[i] * 3, fminf(fmaxf(x[i] * 3, -1), 1)); }
// launch: 1056 | 16*M
KERNEL(stream_activated) { STRIDED y[i] = V(x[i] * 3, fast_silu(x[i] * 3)); }
// launch: 1056 | 16*M
KERNEL(stream_long_index) { for (V(int, long long) i = I; i < n; i += gridDim.x * 256) y[i] = x[i] + w[i]; }
// launch: 1056 | 16*M
KERNEL(stream_two_more_inputs) { STRIDED y[i] = V(x[i], x[i] * w[i] + w[i + n]) * 3; }
// launch: 1056 | 16*M
KERNEL(sum_of_three_inputs) { float a = 0; STRIDED a += V(x[i], x[i] * w[i] * w[i + n]); y[I] = a; }
// launch: 1056 | 512
KERNEL(bodies_exact) {
  float p = x[I], force = 0;
  for (int j = 0; j < n; j++) {
    float d = w[j] - p, r = V(rsqrtf(d * d + 0.01f), expf(-0.5f * logf(d * d + 0.01f)));
    force += d * r * r * r;
  }
  y[I] = force;
}
// launch: 1056 | 512
KERNEL(bodies_unrolled) {
  float p = x[I], force = 0;
  UNROLL(twice) for (int j = 0; j < n; j++) {
    float d = w[j] - p, r = rsqrtf(d * d + 0.01f);
    force += d * r * r * r;
  }
  y[I] = force;
}
// launch: 4096 | 200
KERNEL(escape_by_length) {
  float re = x[I] * 0.3f, im = w[I] * 0.3f, a = 0, b = 0;
  int i = 0;
  for (; i < n && V(a * a + b * b < 4, hypotf(a, b) < 2); i++) {
    float t = a * a - b * b + re;
    b = 2 * a * b + im, a = t;
  }
  y[I] = i;
}
// launch: 8192 | 2048
KERNEL(codes_by_table) {
  const unsigned* row = (const unsigned*)x + blockIdx.x * n;
  float sum = 0;
  ROW {
    unsigned codes = row[i];
    for (int j = 0; j < 8; j++) sum = sum * 0.5f + V(__uint_as_float(codes >> 4 * j & 15 | 0x4b000000), w[(codes >> 4 * j & 15) * 32]);
  }
  y[I] = sum;
}

// A tiled product of two square matrices, with 4 x 4 results for each thread.
template <int unrolled, class Op>
__device__ void product(float* y, const float* x, const float* w, int n, int depth, Op finish) {
  __shared__ float a[16][68], b[16][64];
  int row = blockIdx.x / 32 * 64, column = blockIdx.x % 32 * 64, r = T / 16 * 4, c = T % 16 * 4;
  float sums[4][4] = {};
  UNROLL(1) for (int k = 0; k < depth; k += 16) {
    for (int j = 0; j < 4; j++) {
      a[T % 16][T / 16 + 16 * j] = x[(row + T / 16 + 16 * j) * n + k + T % 16];
      b[T / 64 + 4 * j][T % 64] = w[(k + T / 64 + 4 * j) * n + column + T % 64];
    }
    __syncthreads();
    UNROLL(unrolled) for (int j = 0; j < 16; j++)
      for (int p = 0; p < 4; p++) for (int q = 0; q < 4; q++) sums[p][q] += a[j][r + p] * b[j][c + q];
    __syncthreads();
  }
  UNROLL(4) for (int p = 0; p < 4; p++) UNROLL(4) for (int q = 0; q < 4; q++)
    y[(row + r + p) * n + column + c + q] = finish(sums[p][q]);
}
// launch: 1024 | 2048
KERNEL(product_activated) { product<16>(y, x, w, n, n, [](float v) { return V(v, mish(v)); }); }
// launch: 1024 | 2048
KERNEL(thin_product_activated) { product<16>(y, x, w, n, 32, [](float v) { return V(v, mish(mish(v))); }); }
// launch: 1024 | 2048
KERNEL(product_rolled) { product<V(16, 1)>(y, x, w, n, n, [](float v) { return v; }); }
// launch: 1024 | 2048
KERNEL(product_half_unrolled) { product<V(16, 8)>(y, x, w, n, n, [](float v) { return v; }); }

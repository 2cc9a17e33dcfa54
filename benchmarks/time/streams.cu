// Element-wise work, reductions, norms, transposes and stencils.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__device__ float warp_sum(float v) {
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}
__device__ float warp_max(float v) {
  for (int d = 16; d; d /= 2) v = fmaxf(v, __shfl_xor_sync(~0u, v, d));
  return v;
}
template <bool Max = false> __device__ float across_block(float v) {
  __shared__ float parts[32];
  int lane = threadIdx.x % 32;
  v = Max ? warp_max(v) : warp_sum(v);
  __syncthreads();
  if (lane == 0) parts[threadIdx.x / 32] = v;
  __syncthreads();
  v = lane < blockDim.x / 32 ? parts[lane] : Max ? -INFINITY : 0;
  return Max ? warp_max(v) : warp_sum(v);
}

KERNEL saxpy(float* y, const float* x, float a) { y[THREAD] += a * x[THREAD]; }
KERNEL saxpy_wide(float4* y, const float4* x, float a) {
  float4 u = x[THREAD], v = y[THREAD];
  y[THREAD] = {v.x + a * u.x, v.y + a * u.y, v.z + a * u.z, v.w + a * u.w};
}

__device__ float gelu_of(float v) { return 0.5f * v * (1 + erff(v * 0.70710678f)); }
KERNEL gelu(half* y, const half* x) { y[THREAD] = gelu_of(x[THREAD]); }
KERNEL gelu_wide(uint4* y, const uint4* x) {
  uint4 raw = x[THREAD];
  half* h = (half*)&raw;
  for (int i = 0; i < 8; i++) h[i] = gelu_of(h[i]);
  y[THREAD] = raw;
}

template <bool Packs> __device__ unsigned bytes_of(float4 v, float s) {
  int a = __float2int_rn(v.x * s), b = __float2int_rn(v.y * s);
  int c = __float2int_rn(v.z * s), d = __float2int_rn(v.w * s);
  if (!Packs) {
    auto byte = [](int n) { return min(max(n, -128), 127) & 255; };
    return byte(a) | byte(b) << 8 | byte(c) << 16 | byte(d) << 24;
  }
  unsigned high, all;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(high) : "r"(d), "r"(c));
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;" : "=r"(all) : "r"(b), "r"(a), "r"(high));
  return all;
}
KERNEL quantise_f2i(unsigned* y, const float4* x, float s) { y[THREAD] = bytes_of<false>(x[THREAD], s); }
KERNEL quantise_f2ip(unsigned* y, const float4* x, float s) { y[THREAD] = bytes_of<true>(x[THREAD], s); }

// Tries many scales, and keeps the bytes with the most energy.
template <bool Packs> __device__ void search_scales(unsigned* y, const float4* x, int scales) {
  float4 v = x[THREAD];
  int most = -1;
  unsigned best = 0;
  float s = 100;
  for (int i = 0; i < scales; i++, s += 1) {
    int q = bytes_of<Packs>(v, s), energy = __dp4a(q, q, 0);
    if (energy > most) most = energy, best = q;
  }
  y[THREAD] = best;
}
KERNEL search_f2i(unsigned* y, const float4* x, int n) { search_scales<false>(y, x, n); }
KERNEL search_f2ip(unsigned* y, const float4* x, int n) { search_scales<true>(y, x, n); }

KERNEL move_structs(float* p, float dt) {
  for (int a = 0; a < 3; a++) p[THREAD * 8 + a] += dt * p[THREAD * 8 + 4 + a];
}
KERNEL move_arrays(float* __restrict__ p, const float* __restrict__ v, float dt, int n) {
  for (int a = 0; a < 3; a++) p[a * n + THREAD] += dt * v[a * n + THREAD];
}

template <bool Fast> __device__ void price(float* y, const float* spot, const float* years) {
  float s = spot[THREAD], t = years[THREAD], total = 0;
  for (int i = 0; i < 8; i++) {
    float strike = 1 + 0.1f * i, width = 0.3f * (Fast ? t * rsqrtf(t) : sqrtf(t));
    float d = Fast ? __fdividef(__logf(s * (1 / strike)) + 0.07f * t, width) : (logf(s / strike) + 0.07f * t) / width;
    auto cdf = [](float z) { return Fast ? __fdividef(1, 1 + __expf(-1.7f * z)) : normcdff(z); };
    total += s * cdf(d) - strike * expf(-0.02f * t) * cdf(d - width);
  }
  y[THREAD] = total;
}
KERNEL options(float* y, const float* s, const float* t) { price<false>(y, s, t); }
KERNEL options_fast(float* y, const float* s, const float* t) { price<true>(y, s, t); }

template <bool Interleaved> __device__ void tree(float* y, const float* x) {
  __shared__ float s[256];
  unsigned t = threadIdx.x;
  s[t] = x[THREAD];
  __syncthreads();
  for (unsigned d = 1; d < blockDim.x; d *= 2) {
    unsigned half = blockDim.x / 2 / d;
    if (Interleaved ? t % (2 * d) == 0 : t < half) s[t] += s[t + (Interleaved ? d : half)];
    __syncthreads();
  }
  if (t == 0) y[blockIdx.x] = s[0];
}
KERNEL sum_interleaved(float* y, const float* x) { tree<true>(y, x); }
KERNEL sum_halving(float* y, const float* x) { tree<false>(y, x); }

KERNEL sum_by_warp(float* y, const float* x) {
  float v = warp_sum(x[THREAD]);
  if (threadIdx.x % 32 == 0) atomicAdd(y, v);
}
KERNEL sum_by_block(float* y, const float* x) {
  float v = across_block(x[THREAD]);
  if (threadIdx.x == 0) atomicAdd(y, v);
}
KERNEL dot(float* y, const float* a, const float* b, int n) {
  float v = 0;
  for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) v += a[i] * b[i];
  v = across_block(v);
  if (threadIdx.x == 0) y[blockIdx.x] = v;
}
KERNEL column_sums(float* y, const float* x, int rows, int columns) {
  float v = 0;
  for (int r = 0; r < rows; r++) v += x[(blockIdx.y * rows + r) * columns + THREAD];
  atomicAdd(y + THREAD, v);
}

KERNEL softmax_passes(float* y, const float* x, int n) {
  int row = THREAD / 32 * n, lane = threadIdx.x % 32;
  float peak = -INFINITY, sum = 0;
  for (int i = lane; i < n; i += 32) peak = fmaxf(peak, x[row + i]);
  peak = warp_max(peak);
  for (int i = lane; i < n; i += 32) sum += expf(x[row + i] - peak);
  sum = warp_sum(sum);
  for (int i = lane; i < n; i += 32) y[row + i] = expf(x[row + i] - peak) / sum;
}
KERNEL softmax_registers(float4* y, const float4* x) {
  float4 v = x[THREAD];
  float peak = across_block<true>(fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)));
  v = {__expf(v.x - peak), __expf(v.y - peak), __expf(v.z - peak), __expf(v.w - peak)};
  float scale = 1 / across_block(v.x + v.y + v.z + v.w);
  y[THREAD] = {v.x * scale, v.y * scale, v.z * scale, v.w * scale};
}
KERNEL layer_norm(half* y, const half* x, const half* gain, int n) {
  x += blockIdx.x * n, y += blockIdx.x * n;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum += float(x[i]);
  float mean = across_block(sum) / n;
  for (int i = threadIdx.x; i < n; i += blockDim.x) squares += (float(x[i]) - mean) * (float(x[i]) - mean);
  float scale = rsqrtf(across_block(squares) / n + 1e-5f);
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = (float(x[i]) - mean) * scale * float(gain[i]);
}

#define COLUMN (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)
KERNEL transpose_scatter(float* y, const float* x, int n) { y[COLUMN * n + ROW] = x[ROW * n + COLUMN]; }
KERNEL transpose_gather(float* y, const float* x, int n) { y[ROW * n + COLUMN] = x[COLUMN * n + ROW]; }
template <int Pitch> __device__ void by_tiles(float* y, const float* x, int n) {
  __shared__ float tile[32][Pitch];
  int tx = threadIdx.x, ty = threadIdx.y, bx = blockIdx.x * 32, by = blockIdx.y * 32;
  for (int r = 0; r < 32; r += 8) tile[ty + r][tx] = x[(by + ty + r) * n + bx + tx];
  __syncthreads();
  for (int r = 0; r < 32; r += 8) y[(bx + ty + r) * n + by + tx] = tile[tx][ty + r];
}
KERNEL transpose_tiled(float* y, const float* x, int n) { by_tiles<32>(y, x, n); }
KERNEL transpose_padded(float* y, const float* x, int n) { by_tiles<33>(y, x, n); }

KERNEL jacobi(float* y, const float* x, int n) {
  int c = COLUMN, r = ROW, i = r * n + c;
  if (c > 0 && r > 0 && c < n - 1 && r < n - 1) y[i] = 0.25f * (x[i - 1] + x[i + 1] + x[i - n] + x[i + n]);
}
KERNEL heat(float* __restrict__ y, const float* __restrict__ x, int n, int depth) {
  int c = COLUMN, r = ROW;
  if (c == 0 || r == 0 || c == n - 1 || r == n - 1) return;
  for (int z = 0; z < depth; z++) {
    int i = ((blockIdx.z * depth + z + 1) * n + r) * n + c;
    y[i] = x[i - 1] + x[i + 1] + x[i - n] + x[i + n] + x[i - n * n] + x[i + n * n] - 6 * x[i];
  }
}
KERNEL blur(float* y, const float* x, const float* w, int n) {
  float v = 0;
  for (int a = 0; a < 7; a++)
    for (int b = 0; b < 7; b++) v += w[a * 7 + b] * x[(ROW + a) * (n + 6) + COLUMN + b];
  y[ROW * n + COLUMN] = v;
}
KERNEL blur_shared(float* y, const float* x, int n) {
  __shared__ float tile[14][38];
  for (int i = threadIdx.y * 32 + threadIdx.x; i < 14 * 38; i += 256)
    tile[i / 38][i % 38] = x[(blockIdx.y * 8 + i / 38) * (n + 6) + blockIdx.x * 32 + i % 38];
  __syncthreads();
  float v = 0;
  for (int a = 0; a < 7; a++)
    for (int b = 0; b < 7; b++) v += 1.0f / (2 + a + b) * tile[threadIdx.y + a][threadIdx.x + b];
  y[ROW * n + COLUMN] = v;
}

KERNEL scan_shared(float* y, const float* x) {
  __shared__ float s[2][512];
  int t = threadIdx.x, side = 0;
  s[0][t] = x[THREAD];
  for (int d = 1; d < 512; d *= 2, side ^= 1) {
    __syncthreads();
    s[side ^ 1][t] = s[side][t] + (t >= d ? s[side][t - d] : 0);
  }
  y[THREAD] = s[side][t];
}
KERNEL scan_shuffles(float* y, const float* x) {
  __shared__ float totals[16];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float v = x[THREAD];
  for (int d = 1; d < 32; d *= 2) {
    float before = __shfl_up_sync(~0u, v, d);
    if (lane >= d) v += before;
  }
  if (lane == 31) totals[warp] = v;
  __syncthreads();
  y[THREAD] = v + warp_sum(lane < warp ? totals[lane] : 0);
}

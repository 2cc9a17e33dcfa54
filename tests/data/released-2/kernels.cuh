// The kernels of the second release's stored baseline. Each macro makes one worse. Never edit it.
#include <cuda_fp16.h>

#ifdef CALLS
static __device__ __noinline__ float helper(float x) { return x * x + 1; }
#endif

#ifndef LOST
__global__ void other(float* x) { x[threadIdx.x] = 0; }
#endif

__global__ void
#ifdef SPILLS
__maxnreg__(32)
#endif
work(float4* __restrict__ x, __half2* h, int* index, float* out) {
  __shared__ float tile[256];
  int i = threadIdx.x;
#ifdef WIDTH
  volatile float* p = &x[i].x;
  float4 v = {p[0], p[1], p[2], p[3]};
#else
  float4 v = x[i];
#endif
  float sum = v.x * v.y + v.z * v.w;
#ifdef HARMLESS
  sum = sum * sum + 3.f;
#endif
#ifdef FP64
  sum *= 0.1;
#endif
#ifdef CALLS
  sum = helper(sum);
#endif
#ifdef STACK
  float values[256];
#pragma unroll 1
  for (int n = 0; n < 256; ++n) values[n] = sum + n;
  sum = values[index[i + 1]];
#endif
#if defined(SPILLS) || defined(OCCUPANCY)
  float live[64];
#pragma unroll
  for (int n = 0; n < 64; ++n) live[n] = sum + n;
#pragma unroll 1
  for (int round = 0; round < index[0]; ++round)
#pragma unroll
    for (int n = 0; n < 64; ++n) live[n] = live[n] * live[(n + 7) % 64] + sum;
#pragma unroll
  for (int n = 0; n < 64; ++n) sum += live[n];
#endif
#ifdef PACKED
  h[i] = __half2(h[i].y, h[i].x);
#else
  h[i] = __hfma2(h[i], h[i], h[i]);
#endif
#ifndef TENSOR
  float d[3] = {};
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
      : "+f"(sum), "+f"(d[0]), "+f"(d[1]), "+f"(d[2]) : "r"(i));
#endif
  tile[i] = sum;
  __syncthreads();
#ifdef GENERIC
  sum += (index[1] ? tile : out)[255 - i];
#else
  sum += tile[255 - i];
#endif
  out[i] = sum;
}

#include <cuda_pipeline.h>

__global__ void staged(const float4* x, float4* y, int n) {
  __shared__ float4 stages[4][128];
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
#ifdef ASYNC
    stages[(i + 3) % 4][threadIdx.x] = x[i * 128 + threadIdx.x];
#else
    __pipeline_memcpy_async(&stages[(i + 3) % 4][threadIdx.x], &x[i * 128 + threadIdx.x], 16);
    __pipeline_commit();
#ifdef WAIT
    __pipeline_wait_prior(1);
#else
    __pipeline_wait_prior(3);
#endif
#endif
    __syncthreads();
    sum += stages[i % 4][127 - threadIdx.x].x;
#ifndef BARRIER
    __syncthreads();
#endif
  }
  y[threadIdx.x].x = sum;
}

#ifndef UNROLL
#define UNROLL 8
#endif
constexpr int unroll = UNROLL;

__global__ void total(const float* __restrict__ x, float* y, int* flag, int n) {
  float sum = 0;
#ifdef FLIGHT
#pragma unroll 1
#else
#pragma unroll unroll
#endif
  for (int i = 0; i < n; ++i) sum += x[i * 128 + threadIdx.x];
#ifdef ALLOCA
  float* more = (float*)alloca(4 * n);
  more[flag[1]] = sum;
  sum = more[flag[2]];
#endif
  y[threadIdx.x] = sum;
#ifdef FENCE
  __threadfence_block();
#else
  __threadfence();
#endif
  *flag = 1;
}

__global__ void __launch_bounds__(384, 1) product(float* out, unsigned a) {
#ifndef SETMAXNREG
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
#endif
  float d[4] = {};
#ifdef TENSOR_TYPE
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
#else
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
#endif
      "{%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a));
  out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}

// sass: block 256
// sass: warps 16
// sass: limit cycles <= 2000 in main loop
// sass: limit chain <= 40 in main loop
// sass: forbid BAR[divergent]
// sass: lint shared-race
__global__ void decay(float* x, int n) {
  __shared__ float tile[32 * 33];
  float v = x[threadIdx.x];
#pragma unroll unroll
  for (int i = 0; i < n; ++i) {
#ifdef CYCLES
    v = __sinf(v);
#endif
    v = v * v + 0.25f;
  }
  tile[threadIdx.x] = v;
  __syncthreads();
#ifdef LINT
  x[threadIdx.x] = tile[threadIdx.x % 32 * 32];
#else
  x[threadIdx.x] = tile[threadIdx.x % 32 * 33];
#endif
}

// What the tests of the HTML pages look at: each group of finding, instances and overloads.
#ifndef SCALE
#define SCALE 0.1
#endif

__device__ __forceinline__ signed char to_byte(float v, float s) {
  return (signed char)fminf(fmaxf(rintf(v * s), -128.f), 127.f);
}

template <int N> __global__ void quantize(char4* y, const float4* x, float s, int n) {
  for (int i = blockIdx.x * N + threadIdx.x; i < n; i += gridDim.x * N) {
    float4 v = x[i];
    y[i] = make_char4(to_byte(v.x, s), to_byte(v.y, s), to_byte(v.z, s), to_byte(v.w, s));
  }
}
template __global__ void quantize<128>(char4*, const float4*, float, int);
template __global__ void quantize<256>(char4*, const float4*, float, int);

__global__ void scale(float* x, int n) {
  for (int i = threadIdx.x; i < n; i += 256)
    x[i] = x[i] * SCALE + 1;
}

__global__ void scale(int* x, int d) { x[threadIdx.x] = x[threadIdx.x] + d; }

__global__ void __launch_bounds__(256) reverse(float* x) {
  __shared__ float tile[256];
  tile[threadIdx.x] = x[threadIdx.x];
  x[threadIdx.x] = tile[255 - threadIdx.x];
}

__global__ void __launch_bounds__(1024) transpose(float* out, const float* in) {
  __shared__ float tile[32][32];
  tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  out[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

__global__ void total(float* y, const float* x, int n) {
  float sum = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += 256) sum += x[i];
  y[threadIdx.x] = sum;
}

__global__ void two_literals(float* x, float* y) {
  x[threadIdx.x] *= 0.3;
  y[threadIdx.x] += 0.7;
}

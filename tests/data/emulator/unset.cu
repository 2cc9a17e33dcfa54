// Each variable is set on every path that uses it, unless UNSET is defined.
#include <cuda_fp16.h>

#ifdef UNSET
#define FIRST(value)
#else
#define FIRST(value) = value
#endif
#define KERNEL(name) extern "C" __global__ void name(float* y, const float* x, int n)
#define I (blockIdx.x * 64 + threadIdx.x)

__device__ float warp_sum(float v) {
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}

KERNEL(accumulator) {
  float sum FIRST(0);
  for (int i = threadIdx.x; i < n; i += 64) sum += x[i];
  y[I] = sum;
}

KERNEL(tail) {
  float v FIRST(0);
  if (I < n) v = x[I];
  y[I] = warp_sum(v);
}

KERNEL(wide_index) {
  long long best FIRST(0);
  for (int i = 0; i < n; i++)
    if (x[i] > 2) best = i;
  y[I] = x[best];
}

KERNEL(half_maximum) {
  __half top FIRST(__float2half(0));
  for (int i = 0; i < n; i++) top = __hmax(top, __float2half(x[i]));
  y[I] = top;
}

KERNEL(beside_an_array) {
  float table[40], sum FIRST(0);
  for (int k = 0; k < 40; k++) table[k] = x[k];
  for (int i = 0; i < n; i++) sum += table[(I + i) % 40];
  y[I] = sum;
}

__device__ __noinline__ float product_of(const float* x, int n) {
  float product FIRST(1);
  for (int i = 0; i < n; i++) product *= x[i];
  return product;
}

KERNEL(in_a_callee) { y[I] = product_of(x + threadIdx.x % 2, n - 1); }

KERNEL(always_fine) {
  float first, previous;
  if (threadIdx.x % 32 == 0) first = x[I / 32];
  first = __shfl_sync(~0u, first, 0);
  for (int i = 0; i < n; i++) {
    first += i ? previous : 0;
    previous = x[i];
  }
  y[I] = first;
}

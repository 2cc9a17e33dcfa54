// Each kernel is rewritten if NEW is defined. Those named `wrong_` then give other results.
#include <cuda_fp16.h>
#ifdef NEW
#define EITHER(old, new) new
#else
#define EITHER(old, new) old
#endif
#define KERNEL(name) extern "C" __global__ void name(float* y, const float* x, float a, int n)

KERNEL(unrolled) {
  EITHER(_Pragma("unroll 1"), _Pragma("unroll 2"))
  for (int i = 0; i < n; ++i) a += x[i];
  *y = a;
}
KERNEL(wrong_remainder) {
  int end = EITHER(n, n == 3 ? 2 : n);
  EITHER(_Pragma("unroll 1"), _Pragma("unroll 2"))
  for (int i = 0; i < end; ++i) a += x[i];
  *y = a;
}
KERNEL(wrong_guard) {
  if (threadIdx.x < EITHER(n, n + 1)) y[threadIdx.x] += a * x[threadIdx.x];
}
// The thread that stores offers the same on both sides. Its neighbour does not.
KERNEL(wrong_offer) {
  float value = x[threadIdx.x];
  value = __shfl_down_sync(~0u, EITHER(value, threadIdx.x ? a : value), 1);
  if (threadIdx.x == 0) *y = value;
}
KERNEL(wrong_lane) { y[threadIdx.x] = __shfl_xor_sync(~0u, x[threadIdx.x], EITHER(1, 2)); }
// Rounding to 16 bits hides the difference for all but a few inputs.
extern "C" __global__ void wrong_rarely(__half* y, const __half* x) {
  float value = x[threadIdx.x];
  y[threadIdx.x] = value / (1 + EITHER(expf, __expf)(-value));
}
extern "C" __global__ void wrong_double(double* y, const double* x) {
  *y = EITHER(x[0] + x[1] + x[2], x[0] + (x[1] + x[2]));
}

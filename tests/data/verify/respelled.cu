// ptxas spells each of these in one way when it optimises, and in another at -O0.
#include <cuda_bf16.h>
#define KERNEL(name, T, ...)                                                   \
  extern "C" __global__ void name(T* y, const T* x) {                          \
    T a = x[threadIdx.x], b = x[threadIdx.x + 256], c = x[threadIdx.x + 512];  \
    y[threadIdx.x] = __VA_ARGS__;                                              \
  }
__device__ float full_division(float x, float y) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
__device__ float warp_maximum(float x) {
  for (int step = 16; step; step /= 2) x = fmaxf(__shfl_xor_sync(~0u, x, step), x);
  return x;
}
KERNEL(passed_nans, double, fma(c, -b, -a) * fabs(b))
KERNEL(negated_bfloat, __nv_bfloat16, -a * b + c)
KERNEL(signed_division, int, a / b + c)
KERNEL(root, float, sqrtf(a) * b * c)
KERNEL(mean, float, full_division(a + b, 768) + c)
KERNEL(at_least_one, float, full_division(a, b * b + 1) * c)
KERNEL(clamped, float, fminf(fmaxf(a + b, 0), 1) * c)
KERNEL(reduced, float, warp_maximum(a * b) - c)
KERNEL(chained_divisions, int, a / b % c + a / (b * c))
KERNEL(wide_division, long long, a / b * c + a % b)
KERNEL(rounded_to_integer, float, (int)roundf(a) + b)

// Element-wise kernels of the kinds that a tensor library has.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

#define KERNEL(name, Out, In, ...)                                                  \
  extern "C" __global__ void name(Out* y, const In* xs, const In* zs, In s, int n) { \
    int i = blockIdx.x * blockDim.x + threadIdx.x;                                  \
    if (i >= n) return;                                                             \
    [[maybe_unused]] In x = xs[i], z = zs[i];                                       \
    y[i] = __VA_ARGS__;                                                             \
  }
#define STRIDED(name, Out, In, ...)                                                          \
  extern "C" __global__ void name(Out* y, const In* xs, const In* zs, In s, int n) {          \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) { \
      In x = xs[i], z = zs[i];                                                               \
      y[i] = __VA_ARGS__;                                                                    \
    }                                                                                        \
  }
using bf16 = __nv_bfloat16;

KERNEL(axpy, float, float, s * x + z)
KERNEL(difference_of_products, float, float, x * s - z * z)
KERNEL(leaky_relu, float, float, x > 0 ? x : -x * s)
KERNEL(clamp, float, float, fminf(fmaxf(x, -s), fabsf(z)))
KERNEL(divide, float, float, x / z)
KERNEL(divide_by_constant, float, float, x / 6.f)
KERNEL(fast_divide, float, float, __fdividef(x, z) + s)
KERNEL(root, float, float, sqrtf(x))
KERNEL(inverse_root, float, float, x * rsqrtf(z + 1e-5f))
KERNEL(exponential, float, float, expf(x - s))
KERNEL(logarithm, float, float, logf(x))
KERNEL(sigmoid, float, float, 1 / (1 + expf(-x)))
KERNEL(swiglu, float, float, x / (1 + __expf(-x)) * z)
KERNEL(gelu_erf, float, float, 0.5f * x * (1 + erff(x * 0.70710678f)))
KERNEL(gelu_tanh, float, float, 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x))))
KERNEL(softplus, float, float, x > 20 ? x : log1pf(expf(x)))
KERNEL(adam, float, float, x - s * z / (sqrtf(z * z) + 1e-8f))
KERNEL(fast_rotation, float, float, x * __cosf(s) - z * __sinf(s))
KERNEL(quantise, int8_t, float, max(-128, min(127, __float2int_rn(x * s))))
KERNEL(round_half_away, float, float, roundf(x) + floorf(z))
KERNEL(to_fp8, __nv_fp8_e4m3, float, __nv_fp8_e4m3(x * s))
KERNEL(dequantise, float, int8_t, (x - z) * 0.02f)
KERNEL(half_axpy, __half, __half, x * s + z)
KERNEL(half2_relu, __half2, __half2, __hmax2(__hfma2(x, s, z), __float2half2_rn(0)))
KERNEL(bf16_residual, bf16, bf16, bf16(float(x) * float(s) + float(z)))
KERNEL(double_axpy, double, double, s * x - z)
KERNEL(double_divide, double, double, x / z)
KERNEL(int_divide, int, int, x / z)
KERNEL(int_divide_by_constant, int, int, x / 7 + z % 10)
KERNEL(long_multiply, int64_t, int64_t, x * z + (s >> 3))
KERNEL(hash, uint32_t, uint32_t, (x ^ x >> 16) * 0x85ebca6bu + __funnelshift_l(z, z, 13))
KERNEL(bit_counts, int, uint32_t, __popc(x) + __clz(z) + __ffs(s))
KERNEL(saturating_add, uint8_t, uint8_t, min(x + z, 255))
KERNEL(byte_dot, int, int, __dp4a(x, z, s))
KERNEL(less, bool, float, x < z)
STRIDED(strided_axpy, float, float, s * x + z)
STRIDED(strided_relu, __half, __half, __hmax(x + z, __half(0)))
STRIDED(strided_mask, int, int, x > s ? x & z : ~z)

#define KERNEL(name, value) \
  extern "C" __global__ void name(float* y, float a, float b) { *y = value; }
KERNEL(logarithm, logf(a))
KERNEL(fast_logarithm, __logf(a))
KERNEL(power, expf(a))
KERNEL(fast_power, __expf(a))
KERNEL(fused, fmaf(a, b, 1))
KERNEL(unfused, __fmul_rn(a, b) + 1)
KERNEL(in_double, a * 0.1 + b)
KERNEL(rounded_down, __fmaf_rd(a, b, 1))
KERNEL(swapped, fmaf(a, a, b))
KERNEL(root, sqrtf(a))
KERNEL(fast_root, a * rsqrtf(a))

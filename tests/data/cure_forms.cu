// Code for which a cure, pasted as it is, would change the results, race, or not help.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#define KERNEL extern "C" __global__ void __launch_bounds__(128)
#define AT threadIdx.x
using Long = unsigned long long;

#define BYTES(name, T, ...)                                   \
  KERNEL name(T##4 * y, const float4* x, int most) {          \
    float4 v = x[AT];                                         \
    auto b = [=](float c) { return __VA_ARGS__; };            \
    y[AT] = make_##T##4(b(v.x), b(v.y), b(v.z), b(v.w));      \
  }
BYTES(unknown_sign, uchar, __float2int_rn(c * 255))
BYTES(unsigned_away, uchar, fminf(fmaxf(roundf(c), 0), 255))
BYTES(floored, char, fminf(fmaxf(floorf(c), -128), 127))
BYTES(not_a_half, char, fminf(fmaxf(__fadd_rz(c, 3), -128), 127))
BYTES(symmetric, char, min(max(__float2int_rn(c), -127), 127))
BYTES(fractional_bounds, char, fminf(fmaxf(rintf(c), -100.5f), 100.5f))
BYTES(run_time_bound, char, min(__float2int_rn(c), most))
BYTES(zero_point, uchar, max(0, min(255, __float2int_rn(c) + most)))
BYTES(unsigned_minimum, uchar, min(unsigned(__float2int_rn(c)), 255u))

KERNEL flushing(unsigned* y, const float2* x) {
  int a, b;
  float2 v = x[AT];
  asm("cvt.rni.ftz.s32.f32 %0, %2; cvt.rni.ftz.s32.f32 %1, %3;" : "=&r"(a), "=r"(b) : "f"(v.x), "f"(v.y));
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(y[AT]) : "r"(b), "r"(a));
}
KERNEL e5m2(unsigned short* y, const float2* x) {
  auto b = [](float c) { return __nv_cvt_float_to_fp8(c, __NV_SATFINITE, __NV_E5M2); };
  float2 v = x[AT];
  y[AT] = b(v.x) | b(v.y) << 8;
}
KERNEL fp8_relu(unsigned* y, const float2* x) {
  auto b = [](float c) {
    unsigned short pair;
    asm("cvt.rn.satfinite.relu.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(c));
    return pair;
  };
  float2 v = x[AT];
  y[AT] = b(v.x) | b(v.y) << 8;
}

#define SWAPS(name, T, cas, step, goes_on)                    \
  KERNEL name(T* y, const T* x, T limit) {                    \
    T v = x[AT], seen = y[AT], old;                           \
    do { old = seen; seen = cas(y + AT, old, step); }         \
    while (seen != old && goes_on);                           \
  }
#define UPDATE(name, T, ...) SWAPS(name, T, atomicCAS, (__VA_ARGS__), true)
#define F __uint_as_float
UPDATE(rounded_up, unsigned, __float_as_uint(__fadd_ru(F(old), F(v))))
UPDATE(saturated, unsigned, __float_as_uint(__saturatef(F(old) + F(v))))
UPDATE(fused, unsigned, __float_as_uint(fmaf(F(v), F(limit), F(old))))
UPDATE(absolute, unsigned, __float_as_uint(fabsf(F(old)) + F(v)))
UPDATE(reversed, unsigned, v - old)
UPDATE(doubled, unsigned, 2 * old + v)
UPDATE(two_maxima, unsigned, __vmaxs2(old, v))
UPDATE(two_sums, unsigned, __vadd2(old, v))
UPDATE(maximum_or_zero, int, __vimax_s32_relu(old, v))
UPDATE(inverted, unsigned, ~old & v)
UPDATE(low_word, Long, old >> 32 << 32 | unsigned(old + v))
UPDATE(two_words, Long, (old >> 32) + limit << 32 | unsigned(old + v))
SWAPS(gives_up, int, atomicCAS, old + v, seen < limit)
SWAPS(few_tries, int, atomicCAS, old + v, --limit)
KERNEL capped(int* y, const int* x, int limit) {
  int v = x[AT], seen = *y, old;
  do {
    if ((old = seen) + v > limit) return;
    seen = atomicCAS(y, old, old + v);
  } while (seen != old);
}
UPDATE(difference, unsigned, old - v)
UPDATE(long_sum, Long, old + v)
UPDATE(cleared, unsigned, old & ~v)
UPDATE(unsigned_least, unsigned, min(old, v))
SWAPS(system_wide, int, atomicCAS_system, old + v, true)
KERNEL generic_halves(__half2* y, const __half2* x) { atomicAdd(y + AT, x[AT]); }
KERNEL generic_bfloats(__nv_bfloat162* y, const __nv_bfloat162* x) { atomicAdd(y + AT, x[AT]); }
KERNEL either_space(__half2* y, int shared) {
  __shared__ __half2 sums[128];
  atomicAdd((shared ? sums : y) + AT, y[128 + AT]);
  __syncthreads();
  y[256 + AT] = sums[AT];
}

#define FOUR _Pragma("unroll") for (int i = 0; i < 4; ++i)
KERNEL two_pointers(float* y, const float* x) { FOUR y[i * 128 + AT] = 2 * x[i * 128 + AT]; }
KERNEL one_pointer(float* __restrict__ x, int pitch) { FOUR x[i * pitch + AT] *= 2; }
KERNEL dependent_launch(float* y, const float* x) {
  cudaGridDependencySynchronize();
  FOUR y[i * 128 + AT] = 2 * x[i * 128 + AT];
}
KERNEL store_between(float* y, const float* x) {
  y[AT] = x[2 * AT];
  y[128 + AT] = x[2 * AT + 1];
}
KERNEL wait_between(float* y, const float* x) {
  float first = x[2 * AT];
  cudaGridDependencySynchronize();
  y[AT] = first + x[2 * AT + 1];
}
KERNEL recurrence(float* y, const float* x, int n) {
#pragma unroll 1
  for (int i = 0; i < n; ++i) y[128 * i + AT] = 2 * x[128 * i + AT];
}
KERNEL signed_division(int* y, int n, int d) {
#pragma unroll 1
  for (int i = AT; i < n; i += 128) y[i] = (i - 1000) / d;
}
KERNEL signed_long_division(long long* y, long long d) { y[AT] /= d; }
KERNEL unsigned_nibbles(int2* y, const uint2* x) {
  int2 c = y[AT];
  uint2 ab = x[AT];
  asm volatile("mma.sync.aligned.m8n8k32.row.col.s32.u4.u4.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+r"(c.x), "+r"(c.y) : "r"(ab.x), "r"(ab.y));
  y[AT] = c;
}

// Only one lane of a warp can pass each test, so each store is of one word.
KERNEL one_lane_in_shared(float* y, int k) {
  __shared__ float s[128][32];
  if (AT % 32 == k % 32) s[AT][0] = y[0];
  __syncthreads();
  y[AT] = s[k & 127][AT % 32];
}
KERNEL one_lane_in_global(float* y, int n) {
  int i = blockIdx.x * 128 + AT;
  if (i == n - 1) y[i * 32] = 1;
}
KERNEL one_lane_along_a_row(float* y, const float* __restrict__ x, int k, int n) {
  if (AT != k) return;
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += x[AT * n + i];
  *y = sum;
}
__constant__ float table[128];
KERNEL one_lane_in_constant(float* y, int k) {
  if (AT == k) *y = table[AT];
}

#define UNTIL(name, T, leaves)                                            \
  KERNEL name(T* y, const T* x) {                                         \
    T v = x[AT], seen = y[AT], old;                                       \
    do {                                                                  \
      old = seen;                                                         \
      if (leaves) break;                                                  \
    } while ((seen = atomicCAS(y + AT, old, v)) != old);                  \
    y[128 + AT] = 1;                                                      \
  }
UNTIL(until_not_less, int, old >= v)
UNTIL(until_greater, int, v > old)
UNTIL(until_unsigned, unsigned, !(v > old))
UNTIL(until_another, int, old >= v + 4)
UNTIL(until_equal, int, old == v)
UNTIL(until_long, Long, old >= v)
UNTIL(until_long_least, Long, v > old)
UPDATE(long_most, Long, Long(max((long long)old, (long long)v)))
UPDATE(long_least, Long, min(old, v))
UPDATE(long_by_low_word, Long, int(old) > int(v) ? old : v)
UPDATE(long_other_value, Long, old > v ? old : v + 1)

KERNEL common_word(unsigned* y) {
  __shared__ unsigned s[16];
  if (AT < 16) s[AT] = 0;
  __syncthreads();
  s[AT / 8] |= y[AT];
  __syncthreads();
  y[AT] = s[AT % 16];
}
KERNEL integer_parameter(float* y, int n) { y[AT] *= 0.1 * n; }

KERNEL to_fp4(__nv_fp4x2_e2m1* y, const float2* x) { y[AT] = __nv_fp4x2_e2m1(x[AT]); }
KERNEL to_fp6(__nv_fp6x2_e3m2* y, const float2* x) { y[AT] = __nv_fp6x2_e3m2(x[AT]); }

// Between integers, FP32 and FP64, and from wide integers to narrow ones. F2I, I2F, F2F and FRND
// are slow next to arithmetic; the forms that end in P, and the tricks here, avoid them.
// sass: arch sm_75+

// With `x < low ? low : ...`, nvcc 13.0 drops the lower bound of pack_s32_to_s16_plain on sm_100+.
static __device__ int clamp(int x, int low, int high) { return max(low, min(x, high)); }

__device__ unsigned pack_s32_to_s8_plain(int hi, int lo) {
  return (clamp(hi, -128, 127) & 255) << 8 | (clamp(lo, -128, 127) & 255);
}

// Two int32 accumulators to two saturated int8 values.
// sass: expect I2IP.S8.S32.SAT == 1
// sass: equals pack_s32_to_s8_plain
__device__ unsigned pack_s32_to_s8(int hi, int lo) {
  unsigned r;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(hi), "r"(lo));
  return r;
}

__device__ unsigned pack_s32_to_s16_plain(int hi, int lo) {
  return unsigned(clamp(hi, -32768, 32767)) << 16 | (clamp(lo, -32768, 32767) & 0xffff);
}

// Two int32 values to two saturated int16 values, as for audio samples.
// sass: expect I2I|I2IP
// sass: equals pack_s32_to_s16_plain
__device__ unsigned pack_s32_to_s16(int hi, int lo) {
  unsigned r;
  asm("cvt.pack.sat.s16.s32 %0, %1, %2;" : "=r"(r) : "r"(hi), "r"(lo));
  return r;
}

// Both halves are exact as floats, so the sum rounds once.
__device__ float s32_to_f32_plain(int x) {
  return __fmaf_rn(float(short(x >> 16)), 65536.0f, float((unsigned short)x));
}

// An int32 to a float. From sm_86 on this is I2FP, so `forbid I2F` does not catch it.
// sass: expect I2FP.F32.S32 == 1 on sm_86+
// sass: expect I2F == 1 on sm_75, sm_80
// sass: equals s32_to_f32_plain
__device__ float s32_to_f32(int x) { return __int2float_rn(x); }

__device__ float s32_to_f32_down_plain(int x) {
  float r = __fmaf_rd(float(short(x >> 16)), 65536.0f, float((unsigned short)x));
  return x ? r : 0.0f;
}

// A trap: I2FP rounds only to nearest or towards zero. Rounding down is I2F on every arch.
// Cure: `s32_to_f32`, which rounds to nearest. Up to 2^24 both are exact.
// sass: expect I2F.RM == 1
// sass: forbid I2FP
// sass: equals s32_to_f32_down_plain
__device__ float s32_to_f32_down(int x) { return __int2float_rd(x); }

// A trap: converting an int8 is I2F, even on the archs where converting an int32 is I2FP.
// Cure: `byte_to_f32_magic`, which is exact too.
// sass: expect I2F.S8 == 1
// sass: forbid I2FP
// sass: equals byte_to_f32_magic
__device__ float byte_to_f32(unsigned bytes) {
  float r;
  asm("cvt.rn.f32.s8 %0, %1;" : "=f"(r) : "r"(bytes >> 8));
  return r;
}

// An int8 to a float with no conversion instruction: put it in the mantissa of 2^23, and subtract.
// sass: expect PRMT == 1
// sass: expect FADD == 1
// sass: forbid @convert
// sass: equals byte_to_f32
__device__ float byte_to_f32_magic(unsigned bytes) {
  return __uint_as_float(__byte_perm(bytes ^ 0x80808080, 0x4b000000, 0x7651)) - 8388736.0f;
}

__device__ float round_to_even_plain(float x) {
  return fabsf(x) < 0x1p23f ? copysignf(__fadd_rn(__fadd_rn(fabsf(x), 0x1p23f), -0x1p23f), x) : x;
}

// The nearest whole number as a float, ties to even.
// sass: expect FRND == 1
// sass: limit instructions <= 2
// sass: equals round_to_even_plain within 0 ulp
__device__ float round_to_even(float x) { return rintf(x); }

__device__ float round_down_plain(float x) {
  float nearest = round_to_even_plain(x);
  return nearest > x ? nearest - 1 : nearest;
}

// floorf is one instruction, as are ceilf and truncf.
// sass: expect FRND.FLOOR == 1
// sass: equals round_down_plain within 0 ulp
__device__ float round_down(float x) { return floorf(x); }

__device__ float round_half_away_plain(float x) {
  float whole = round_down_plain(fabsf(x));
  return copysignf(fabsf(x) - whole >= 0.5f ? whole + 1 : whole, x);
}

// A trap: no instruction rounds ties away from zero, so roundf adds a signed half and truncates.
// Cure: `round_to_even`, where ties may go either way.
// sass: expect FADD.RZ == 1
// sass: expect FRND.TRUNC == 1
// sass: equals round_half_away_plain within 0 ulp
__device__ float round_half_away(float x) { return roundf(x); }

__device__ double f32_to_f64_plain(float x) {
  unsigned long long bits = __float_as_uint(x), magnitude = bits & 0x7fffffff;
  unsigned long long wide = bits >> 31 << 63 | magnitude << 29;
  return magnitude >= 0x7f800000 ? __longlong_as_double(wide | 0x7ffull << 52)
                                 : __longlong_as_double(wide) * 0x1p896;
}

// A float to a double: a real conversion, not a move.
// sass: expect F2F.F64.F32 == 1
// sass: equals f32_to_f64_plain within 0 ulp
__device__ double f32_to_f64(float x) { return x; }

// A double to a float, to nearest.
// sass: expect F2F.F32.F64 == 1
// sass: equals ../float/reference.py:to_f32 within 0 ulp
__device__ float f64_to_f32(double x) { return __double2float_rn(x); }

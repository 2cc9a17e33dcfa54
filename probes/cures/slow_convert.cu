// Cures for slow-convert: scalar conversions that a packed one would do. F2IP starts at sm_86, and
// ptxas forms it only from two cvt to s32 and the cvt.pack that takes them. The cvt is inline
// PTX because -use_fast_math turns __float2int_rn into a form that does not fuse.
// sass: arch sm_80, sm_90, sm_120
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

// For the references: cvt turns NaN into 0, where a clamp turns it into its lower bound.
static __device__ float4 no_nan(float4 v) {
  return {isnan(v.x) ? 0 : v.x, isnan(v.y) ? 0 : v.y, isnan(v.z) ? 0 : v.z, isnan(v.w) ? 0 : v.w};
}

// A trap: rounding, clamping and casting each float to int8 takes four slow F2I.
// sass: expect F2I == 4
// sass: forbid F2IP
__device__ unsigned pack_s8_nearest_before(float4 v) {
  auto byte = [](float x) { return (signed char)fminf(fmaxf(rintf(x), -128.f), 127.f) & 255u; };
  return byte(v.x) | byte(v.y) << 8 | byte(v.z) << 16 | byte(v.w) << 24;
}

__device__ unsigned pack_s8_nearest_plain(float4 v) { return pack_s8_nearest_before(no_nan(v)); }

// Convert to int and let cvt.pack.sat clamp and pack, which fuses into F2IP from sm_86 unless an
// input is negated or constant. NaN becomes 0, where a clamp of floats gave one of its bounds.
// sass: expect F2IP.S8.F32 == 2 on sm_86+
// sass: forbid F2I|FRND on sm_86+
// sass: expect I2IP.S8 == 2 on sm_80
// sass: equals pack_s8_nearest_plain
// sass: proves pack_s8_nearest_plain
// sass: faster pack_s8_nearest_before >= 3 on sm_90
__device__ unsigned pack_s8_nearest_after(float4 v) {
  auto cvt = [](float f) { int i; asm("cvt.rni.s32.f32 %0, %1;" : "=r"(i) : "f"(f)); return i; };
  int x = cvt(v.x), y = cvt(v.y), z = cvt(v.z), w = cvt(v.w);
  unsigned r;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(w), "r"(z));
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(r) : "r"(y), "r"(x));
  return r;
}

// A trap: clamping and casting each float to int8 takes four slow F2I.
// sass: expect F2I == 4
// sass: forbid F2IP
__device__ unsigned pack_s8_truncate_before(float4 v) {
  auto byte = [](float x) { return (signed char)fminf(fmaxf(x, -128.f), 127.f) & 255u; };
  return byte(v.x) | byte(v.y) << 8 | byte(v.z) << 16 | byte(v.w) << 24;
}

__device__ unsigned pack_s8_truncate_plain(float4 v) { return pack_s8_truncate_before(no_nan(v)); }

// Truncate to int and let cvt.pack.sat clamp and pack, which fuses into F2IP from sm_86 unless an
// input is negated or constant. NaN becomes 0, where a clamp of floats gave one of its bounds.
// sass: expect F2IP.S8.F32.TRUNC == 2 on sm_86+
// sass: forbid F2I|FRND on sm_86+
// sass: expect I2IP.S8 == 2 on sm_80
// sass: equals pack_s8_truncate_plain
// sass: proves pack_s8_truncate_plain
// sass: faster pack_s8_truncate_before >= 3 on sm_90
__device__ unsigned pack_s8_truncate_after(float4 v) {
  auto cvt = [](float f) { int i; asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(i) : "f"(f)); return i; };
  int x = cvt(v.x), y = cvt(v.y), z = cvt(v.z), w = cvt(v.w);
  unsigned r;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(w), "r"(z));
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(r) : "r"(y), "r"(x));
  return r;
}

// A trap: roundf and a cast to int8 take a slow FRND and a slow F2I for each float.
// sass: expect F2I == 4
// sass: forbid F2IP
__device__ unsigned pack_s8_away_before(float4 v) {
  auto byte = [](float x) { return (signed char)fminf(fmaxf(roundf(x), -128.f), 127.f) & 255u; };
  return byte(v.x) | byte(v.y) << 8 | byte(v.z) << 16 | byte(v.w) << 24;
}

__device__ unsigned pack_s8_away_plain(float4 v) { return pack_s8_away_before(no_nan(v)); }

// Add a signed half, rounding towards zero, then truncate and let cvt.pack.sat clamp and pack: F2IP
// from sm_86. Ties go away from zero as with roundf, but NaN becomes 0, not a clamp's bound.
// sass: expect F2IP.S8.F32.TRUNC == 2 on sm_86+
// sass: forbid F2I|FRND on sm_86+
// sass: expect I2IP.S8 == 2 on sm_80
// sass: equals pack_s8_away_plain
// sass: proves pack_s8_away_plain
// sass: faster pack_s8_away_before >= 2 on sm_90
__device__ unsigned pack_s8_away_after(float4 v) {
  auto cvt = [](float f) { int i; asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(i) : "f"(f)); return i; };
  auto away = [=](float f) { return cvt(__fadd_rz(f, copysignf(0.5f, f))); };
  int x = away(v.x), y = away(v.y), z = away(v.z), w = away(v.w);
  unsigned r;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(w), "r"(z));
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(r) : "r"(y), "r"(x));
  return r;
}

// A trap: rounding, clamping and casting each float to uint8 takes four slow F2I.
// sass: expect F2I == 4
// sass: forbid F2IP
__device__ unsigned pack_u8_nearest_before(float4 v) {
  auto byte = [](float x) { return (unsigned char)fminf(fmaxf(rintf(x), 0.f), 255.f) & 255u; };
  return byte(v.x) | byte(v.y) << 8 | byte(v.z) << 16 | byte(v.w) << 24;
}

// Convert to int and let cvt.pack.sat clamp and pack, which fuses into F2IP from sm_86 unless an
// input is negated or constant. NaN becomes 0, where a clamp of floats may have given 255.
// sass: expect F2IP.U8.F32 == 2 on sm_86+
// sass: forbid F2I|FRND on sm_86+
// sass: expect I2IP.U8 == 2 on sm_80
// sass: equals pack_u8_nearest_before
// sass: proves pack_u8_nearest_before
// sass: faster pack_u8_nearest_before >= 3 on sm_90
__device__ unsigned pack_u8_nearest_after(float4 v) {
  auto cvt = [](float f) { int i; asm("cvt.rni.s32.f32 %0, %1;" : "=r"(i) : "f"(f)); return i; };
  int x = cvt(v.x), y = cvt(v.y), z = cvt(v.z), w = cvt(v.w);
  unsigned r;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(w), "r"(z));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(r) : "r"(y), "r"(x));
  return r;
}

// A trap: clamping and casting each float to uint8 takes four slow F2I.
// sass: expect F2I == 4
// sass: forbid F2IP
__device__ unsigned pack_u8_truncate_before(float4 v) {
  auto byte = [](float x) { return (unsigned char)fminf(fmaxf(x, 0.f), 255.f) & 255u; };
  return byte(v.x) | byte(v.y) << 8 | byte(v.z) << 16 | byte(v.w) << 24;
}

// Truncate to int and let cvt.pack.sat clamp and pack, which fuses into F2IP from sm_86 unless an
// input is negated or constant. NaN becomes 0, where a clamp of floats may have given 255.
// sass: expect F2IP.U8.F32.TRUNC == 2 on sm_86+
// sass: forbid F2I|FRND on sm_86+
// sass: expect I2IP.U8 == 2 on sm_80
// sass: equals pack_u8_truncate_before
// sass: proves pack_u8_truncate_before
// sass: faster pack_u8_truncate_before >= 3 on sm_90
__device__ unsigned pack_u8_truncate_after(float4 v) {
  auto cvt = [](float f) { int i; asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(i) : "f"(f)); return i; };
  int x = cvt(v.x), y = cvt(v.y), z = cvt(v.z), w = cvt(v.w);
  unsigned r;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(w), "r"(z));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(r) : "r"(y), "r"(x));
  return r;
}

// A trap: roundf and a cast to uint8 take a slow FRND and a slow F2I for each float.
// sass: expect F2I == 4
// sass: forbid F2IP
__device__ unsigned pack_u8_away_before(float4 v) {
  auto byte = [](float x) { return (unsigned char)fminf(fmaxf(roundf(x), 0.f), 255.f) & 255u; };
  return byte(v.x) | byte(v.y) << 8 | byte(v.z) << 16 | byte(v.w) << 24;
}

// Add a signed half, rounding towards zero, then truncate and let cvt.pack.sat clamp and pack: F2IP
// from sm_86. Ties go away from zero as with roundf, but NaN becomes 0, not a clamp's bound.
// sass: expect F2IP.U8.F32.TRUNC == 2 on sm_86+
// sass: forbid F2I|FRND on sm_86+
// sass: expect I2IP.U8 == 2 on sm_80
// sass: equals pack_u8_away_before
// sass: proves pack_u8_away_before
__device__ unsigned pack_u8_away_after(float4 v) {
  auto cvt = [](float f) { int i; asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(i) : "f"(f)); return i; };
  auto away = [=](float f) { return cvt(__fadd_rz(f, copysignf(0.5f, f))); };
  int x = away(v.x), y = away(v.y), z = away(v.z), w = away(v.w);
  unsigned r;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(w), "r"(z));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(r) : "r"(y), "r"(x));
  return r;
}

// A trap: from sm_100, two FP16 values joined by a shift stay two slow F2F.
// sass: expect F2F.F16.F32 == 2 on sm_100+
// sass: expect F2FP == 1 on sm_80-sm_90
__device__ unsigned pack_f16_before(float2 v) {
  unsigned low = __half_as_ushort(__float2half_rn(v.x));
  unsigned high = __half_as_ushort(__float2half_rn(v.y));
  return low | high << 16;
}

// Convert two floats at once with __floats2half2_rn, which is one F2FP from sm_80. The results
// are the same.
// sass: expect F2FP.PACK_AB == 1
// sass: forbid F2F|PRMT
// sass: equals pack_f16_before
// sass: proves pack_f16_before
__device__ unsigned pack_f16_after(float2 v) {
  __half2 pair = __floats2half2_rn(v.x, v.y);
  return reinterpret_cast<unsigned&>(pair);
}

// A trap: from sm_100, two BF16 values joined by a shift stay two slow F2F.
// sass: expect F2F.BF16.F32 == 2 on sm_100+
// sass: expect F2FP == 1 on sm_80-sm_90
__device__ unsigned pack_bf16_before(float2 v) {
  unsigned low = __bfloat16_as_ushort(__float2bfloat16_rn(v.x));
  unsigned high = __bfloat16_as_ushort(__float2bfloat16_rn(v.y));
  return low | high << 16;
}

// Convert two floats at once with __floats2bfloat162_rn, which is one F2FP from sm_80. The results
// are the same.
// sass: expect F2FP.PACK_AB == 1
// sass: forbid F2F|PRMT
// sass: equals pack_bf16_before
// sass: proves pack_bf16_before
__device__ unsigned pack_bf16_after(float2 v) {
  __nv_bfloat162 pair = __floats2bfloat162_rn(v.x, v.y);
  return reinterpret_cast<unsigned&>(pair);
}

// A trap: each scalar FP8 conversion is a packed F2FP with one half wasted.
// sass: expect F2FP.E4M3 == 2 on sm_89+
__device__ unsigned short pack_e4m3_before(float2 v) {
  return __nv_cvt_float_to_fp8(v.x, __NV_SATFINITE, __NV_E4M3) |
         __nv_cvt_float_to_fp8(v.y, __NV_SATFINITE, __NV_E4M3) << 8;
}

// Convert two floats at once with the x2 form, which is one F2FP from sm_89. The results are the
// same.
// sass: expect F2FP.E4M3 == 1 on sm_89+
// sass: equals pack_e4m3_before
// sass: proves pack_e4m3_before
// sass: faster pack_e4m3_before >= 1.3 on sm_90
__device__ unsigned short pack_e4m3_after(float2 v) {
  return __nv_cvt_float2_to_fp8x2(v, __NV_SATFINITE, __NV_E4M3);
}

// A trap: each scalar FP8 conversion is a packed F2FP with one half wasted.
// sass: expect F2FP.E5M2 == 2 on sm_89+
__device__ unsigned short pack_e5m2_before(float2 v) {
  return __nv_cvt_float_to_fp8(v.x, __NV_SATFINITE, __NV_E5M2) |
         __nv_cvt_float_to_fp8(v.y, __NV_SATFINITE, __NV_E5M2) << 8;
}

// Convert two floats at once with the x2 form, which is one F2FP from sm_89. The results are the
// same.
// sass: expect F2FP.E5M2 == 1 on sm_89+
// sass: equals pack_e5m2_before
// sass: proves pack_e5m2_before
__device__ unsigned short pack_e5m2_after(float2 v) {
  return __nv_cvt_float2_to_fp8x2(v, __NV_SATFINITE, __NV_E5M2);
}

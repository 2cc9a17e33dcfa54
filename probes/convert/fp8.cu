// FP8. The instructions start at sm_89; before that, cuda_fp8.h quietly converts in software.
// sass: arch sm_75+
#include <cuda_fp8.h>

// To nearest even with M mantissa bits, saturating at the code `largest`. Every NaN becomes 0x7f.
template <int M, int Bias> static __device__ unsigned fp8_bits(float x, unsigned largest) {
  unsigned sign = __float_as_uint(x) >> 24 & 0x80, m = __float_as_uint(x) & 0x7fffffff;
  unsigned magic = (151 - Bias - M) << 23;  // its last place is the smallest denormal
  if (m > 0x7f800000) return 0x7f;
  if (m < (128 - Bias) << 23)
    return sign | (__float_as_uint(fabsf(x) + __uint_as_float(magic)) - magic);
  m += (1 << (22 - M)) - 1 + (m >> (23 - M) & 1);
  return sign | min((m - ((127 - Bias) << 23)) >> (23 - M), largest);
}

__device__ unsigned short pack_e4m3_plain(float hi, float lo) {
  return fp8_bits<3, 7>(hi, 0x7e) << 8 | fp8_bits<3, 7>(lo, 0x7e);
}

// Two floats to two E4M3 values, saturating at 448.
// sass: expect F2FP.E4M3 == 1 on sm_89+
// sass: forbid F2FP on sm_75-sm_86
// sass: limit instructions >= 40 on sm_75-sm_86
// sass: equals pack_e4m3_plain
__device__ unsigned short pack_e4m3(float hi, float lo) {
#if __CUDA_ARCH__ >= 890
  unsigned short r;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(r) : "f"(hi), "f"(lo));
  return r;
#else
  return __nv_cvt_float2_to_fp8x2(make_float2(lo, hi), __NV_SATFINITE, __NV_E4M3);
#endif
}

__device__ unsigned short pack_e5m2_plain(float hi, float lo) {
  return fp8_bits<2, 15>(hi, 0x7b) << 8 | fp8_bits<2, 15>(lo, 0x7b);
}

// Two floats to two E5M2 values, saturating at 57344.
// sass: expect F2FP.E5M2 == 1 on sm_89+
// sass: forbid F2FP on sm_75-sm_86
// sass: limit instructions >= 40 on sm_75-sm_86
// sass: equals pack_e5m2_plain
__device__ unsigned short pack_e5m2(float hi, float lo) {
#if __CUDA_ARCH__ >= 890
  unsigned short r;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(r) : "f"(hi), "f"(lo));
  return r;
#else
  return __nv_cvt_float2_to_fp8x2(make_float2(lo, hi), __NV_SATFINITE, __NV_E5M2);
#endif
}

// 464 is the tie between 448 and the first value too large, and rounds down.
__device__ unsigned char to_e4m3_unsaturated_plain(float x) {
  return fabsf(x) > 464 ? (x < 0 ? 0xff : 0x7f) : fp8_bits<3, 7>(x, 0x7e);
}

// A trap: the hardware only saturates, so __NV_NOSAT converts in software on every arch.
// Cure: `pack_e4m3`, which gives 448 in place of NaN for a value that is too large.
// sass: forbid F2FP
// sass: limit instructions >= 20
// sass: equals to_e4m3_unsaturated_plain
__device__ unsigned char to_e4m3_unsaturated(float x) {
  return __nv_cvt_float_to_fp8(x, __NV_NOSAT, __NV_E4M3);
}

static __device__ __half from_e4m3(unsigned code) {
  float value = __uint_as_float((code & 0x80) << 24 | (code & 0x7f) << 20) * 0x1p120f;
  return __float2half_rn((code & 0x7f) == 0x7f ? NAN : value);
}
__device__ __half2 unpack_e4m3_plain(unsigned short pair) {
  return __halves2half2(from_e4m3(pair), from_e4m3(pair >> 8));
}

// Two E4M3 values to a half2, exactly. There is no instruction straight to FP32.
// sass: expect F2FP.F16.E4M3.UNPACK_B == 1 on sm_89+
// sass: forbid F2FP on sm_75-sm_86
// sass: equals unpack_e4m3_plain within 0 ulp
__device__ __half2 unpack_e4m3(unsigned short pair) {
#if __CUDA_ARCH__ >= 890
  __half2 r;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(reinterpret_cast<unsigned&>(r)) : "h"(pair));
  return r;
#else
  return __nv_cvt_fp8x2_to_halfraw2(pair, __NV_E4M3);
#endif
}

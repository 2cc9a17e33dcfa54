// FP32 to and from FP16, BF16 and TF32. The 16-bit values travel as bits, so no header is needed.
// sass: arch sm_75+

// The references round to nearest even. The instructions turn every NaN into 0x7fff.
static __device__ unsigned f16_bits(float x) {
  unsigned sign = __float_as_uint(x) >> 16 & 0x8000, m = __float_as_uint(x) & 0x7fffffff;
  if (m > 0x7f800000) return 0x7fff;
  if (m < 0x38800000) return sign | (__float_as_uint(fabsf(x) + 0.5f) - 0x3f000000);
  return sign | min((m - 0x38000000 + 0xfff + (m >> 13 & 1)) >> 13, 0x7c00u);
}
static __device__ unsigned bf16_bits(float x) {
  unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

__device__ unsigned pack_f16_plain(float hi, float lo) { return f16_bits(hi) << 16 | f16_bits(lo); }

// Two floats to a half2 in one instruction, where converting them one by one takes three.
// sass: expect F2FP.PACK_AB == 1 on sm_80+
// sass: expect F2F.F16.F32 == 2 on sm_75
// sass: equals pack_f16_plain
__device__ unsigned pack_f16(float hi, float lo) {
  unsigned r;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
#else
  asm("{ .reg .f16 h, l; cvt.rn.f16.f32 h, %1; cvt.rn.f16.f32 l, %2; mov.b32 %0, {l, h}; }"
      : "=r"(r) : "f"(hi), "f"(lo));
#endif
  return r;
}

__device__ unsigned pack_f16_relu_plain(float hi, float lo) {
  unsigned h = f16_bits(hi), l = f16_bits(lo);
  return (h & 0x8000 ? 0 : h) << 16 | (l & 0x8000 ? 0 : l);
}

// ReLU for free in the conversion that ends a layer. NaN stays NaN.
// sass: expect F2FP.RELU == 1 on sm_80+
// sass: forbid FMNMX|FSEL on sm_80+
// sass: expect F2F.F16.F32 == 2 on sm_75
// sass: equals pack_f16_relu_plain
__device__ unsigned pack_f16_relu(float hi, float lo) {
  unsigned r;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
#else
  asm("{ .reg .f16 h, l; cvt.rn.f16.f32 h, %1; cvt.rn.f16.f32 l, %2; mov.b32 %0, {l, h}; }"
      : "=r"(r) : "f"(hi <= 0 ? 0 : hi), "f"(lo <= 0 ? 0 : lo));
#endif
  return r;
}

__device__ float f16_to_f32_plain(unsigned short h) {
  unsigned wide = (h & 0x8000u) << 16 | (h & 0x7fffu) << 13;
  return (h & 0x7c00) == 0x7c00 ? __uint_as_float(wide | 0x7f800000)
                                : __uint_as_float(wide) * 0x1p112f;
}

// A trap: FP16 to FP32 is an HADD2 with a wide result, so `forbid F2F` does not see it.
// Cure: stay in FP16, two values at a time, as `fma_f16x2` does.
// sass: expect HADD2.F32 == 1
// sass: forbid F2F
// sass: equals f16_to_f32_plain within 0 ulp
__device__ float f16_to_f32(unsigned short h) {
  float r;
  asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(h));
  return r;
}

__device__ unsigned pack_bf16_plain(float hi, float lo) {
  return bf16_bits(hi) << 16 | bf16_bits(lo);
}

// Two floats to a bfloat162, to nearest even. sm_75 has no BF16 and rounds with integers.
// sass: expect F2FP.BF16.PACK_AB == 1 on sm_80+
// sass: forbid @convert on sm_75
// sass: equals pack_bf16_plain
__device__ unsigned pack_bf16(float hi, float lo) {
#if __CUDA_ARCH__ >= 800
  unsigned r;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(hi), "f"(lo));
  return r;
#else
  unsigned h = __float_as_uint(hi), l = __float_as_uint(lo);
  h = hi != hi ? 0x7fff0000 : h + 0x7fff + (h >> 16 & 1);
  l = lo != lo ? 0x7fff0000 : l + 0x7fff + (l >> 16 & 1);
  return __byte_perm(l, h, 0x7632);
#endif
}

__device__ unsigned pack_bf16_chop_plain(float hi, float lo) {
  return __float_as_uint(hi) / 65536 * 65536 + __float_as_uint(lo) / 65536;
}

// Two floats to a bfloat162 by dropping their low halves. Some NaNs become infinities.
// sass: expect PRMT == 1
// sass: forbid @convert
// sass: equals pack_bf16_chop_plain
__device__ unsigned pack_bf16_chop(float hi, float lo) {
  return __byte_perm(__float_as_uint(lo), __float_as_uint(hi), 0x7632);
}

__device__ float f32_to_tf32_plain(float x) {
  unsigned bits = __float_as_uint(x), rest = bits & 0x1fff;
  bool up = rest > 0x1000 || (rest == 0x1000 && (bits & 0x2000));
  return x != x ? x : __uint_as_float(bits - rest + (up ? 0x2000 : 0));
}

// A float to TF32, ties to even. Before sm_90 PTX has only cvt.rna, so this uses integers.
// sass: expect F2FP.TF32 == 1 on sm_90+
// sass: forbid @convert on sm_75-sm_89
// sass: equals f32_to_tf32_plain within 0 ulp
__device__ float f32_to_tf32(float x) {
  unsigned r = __float_as_uint(x);
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(r) : "f"(x));
#else
  if (x == x) r = (r + 0xfff + (r >> 13 & 1)) & ~0x1fff;
#endif
  return __uint_as_float(r);
}

__device__ unsigned f32_to_tf32_away_plain(float x) {
  unsigned bits = __float_as_uint(x);
  return ((bits >> 13) + (isfinite(x) ? bits >> 12 & 1 : 0)) << 13;
}

// A trap: cvt.rna, the usual way to TF32, is a compare, an integer add and a mask.
// Cure: `f32_to_tf32` from sm_90, which sends ties to even.
// sass: forbid @convert
// sass: expect FSETP == 1
// sass: equals f32_to_tf32_away_plain
__device__ unsigned f32_to_tf32_away(float x) {
  unsigned r = __float_as_uint(x);
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(r) : "f"(x));
#else
  r = (fabsf(x) < INFINITY ? r + 0x1000 : r) & ~0x1fff;
#endif
  return r;
}

// Packed BF16 arithmetic. sm_80 has the multiply-add and the maximum, sm_90 adds the rest, and on
// sm_75 the same intrinsics work on each half in FP32.
// sass: arch sm_75+
#include <cuda_bf16.h>

// Rounds to odd in FP32 first, so that the second rounding gives what a single one would.
static __device__ __nv_bfloat16 fma_once(float a, float b, float c) {
  float down = __fmaf_rd(a, b, c), up = __fmaf_ru(a, b, c);
  return __float2bfloat16_rn(__float_as_uint(down) & 1 ? down : up);
}
__device__ __nv_bfloat162 fma_bf16x2_plain(__nv_bfloat162 a, __nv_bfloat162 b, __nv_bfloat162 c) {
  return __halves2bfloat162(fma_once(a.x, b.x, c.x), fma_once(a.y, b.y, c.y));
}

// Two BF16 multiply-adds, each rounded once. The sm_75 fallback rounds to odd to match.
// sass: expect HFMA2.BF16_V2 == 1 on sm_80+
// sass: expect FFMA >= 2 on sm_75
// sass: equals fma_bf16x2_plain within 0 ulp
__device__ __nv_bfloat162 fma_bf16x2(__nv_bfloat162 a, __nv_bfloat162 b, __nv_bfloat162 c) {
#if __CUDA_ARCH__ >= 800
  return __hfma2(a, b, c);
#else
  auto odd = [](float x, float y, float z) {
    float down = __fmaf_rd(x, y, z);
    return __float_as_uint(down) & 1 ? down : __fmaf_ru(x, y, z);
  };
  return __floats2bfloat162_rn(odd(a.x, b.x, c.x), odd(a.y, b.y, c.y));
#endif
}

__device__ __nv_bfloat162 add_bf16x2_plain(__nv_bfloat162 a, __nv_bfloat162 b) {
  return __halves2bfloat162(fma_once(a.x, 1, b.x), fma_once(a.y, 1, b.y));
}

// Two BF16 additions. Before sm_90 there is no add, so it is a multiply-add by one.
// sass: expect HADD2.BF16_V2|HFMA2.BF16_V2 == 1 on sm_90+
// sass: expect HFMA2.BF16_V2 == 1 on sm_80-sm_89
// sass: expect FADD|FFMA == 2 on sm_75
// sass: equals add_bf16x2_plain within 0 ulp
__device__ __nv_bfloat162 add_bf16x2(__nv_bfloat162 a, __nv_bfloat162 b) { return __hadd2(a, b); }

static __device__ float larger(float x, float y) { return x > y || y != y ? x : y; }
__device__ __nv_bfloat162 max_bf16x2_plain(__nv_bfloat162 a, __nv_bfloat162 b) {
  return __floats2bfloat162_rn(larger(a.x, b.x), larger(a.y, b.y));
}

// Two BF16 maxima, ignoring NaN, as for the scale of a quantised block.
// sass: expect HMNMX2.BF16_V2 == 1 on sm_80+
// sass: forbid HMNMX2 on sm_75
// sass: equals max_bf16x2_plain within 0 ulp
__device__ __nv_bfloat162 max_bf16x2(__nv_bfloat162 a, __nv_bfloat162 b) { return __hmax2(a, b); }

__device__ unsigned less_mask_bf16x2_plain(__nv_bfloat162 a, __nv_bfloat162 b) {
  return (float(a.x) < float(b.x) ? 0xffff : 0) | (float(a.y) < float(b.y) ? 0xffff0000 : 0);
}

// A trap: BF16 comparisons start at sm_90. Before that each half is widened and compared in FP32.
// Cure: `max_bf16x2` from sm_80, where the comparison only picks the larger value.
// sass: expect HSET2.BF16_V2 == 1 on sm_90+
// sass: expect FSET|FSETP == 2 on sm_75-sm_89
// sass: equals less_mask_bf16x2_plain
__device__ unsigned less_mask_bf16x2(__nv_bfloat162 a, __nv_bfloat162 b) {
  return __hlt2_mask(a, b);
}

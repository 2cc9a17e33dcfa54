// Packed FP16 arithmetic. ptxas may write an add or a multiply as HFMA2, and uses HFMA2 to load
// constants too, so gate on the class @fp16, which skips those moves.
// sass: arch sm_75+
#include <cuda_fp16.h>

// The references work on each half in FP64, where rounding twice does no harm.
template <class F> static __device__ __half2 each(F f, __half2 a, __half2 b, __half2 c = {}) {
  double lo = f(__low2float(a), __low2float(b), __low2float(c));
  double hi = f(__high2float(a), __high2float(b), __high2float(c));
  return __halves2half2(__double2half(lo), __double2half(hi));
}

__device__ __half2 add_f16x2_plain(__half2 a, __half2 b) {
  return each([](double x, double y, double) { return __dadd_rn(x, y); }, a, b);
}

// Two FP16 additions in one instruction.
// sass: expect HADD2|HFMA2 == 1
// sass: equals add_f16x2_plain within 0 ulp
__device__ __half2 add_f16x2(__half2 a, __half2 b) { return __hadd2(a, b); }

__device__ __half2 mul_f16x2_plain(__half2 a, __half2 b) {
  return each([](double x, double y, double) { return __dmul_rn(x, y); }, a, b);
}

// Two FP16 products. The _rn form is never fused with a later add.
// sass: expect HMUL2|HFMA2 == 1
// sass: equals mul_f16x2_plain within 0 ulp
__device__ __half2 mul_f16x2(__half2 a, __half2 b) { return __hmul2_rn(a, b); }

__device__ __half mul_f16_plain(__half a, __half b) {
  return __double2half(__dmul_rn(__half2float(a), __half2float(b)));
}

// One FP16 product costs a whole packed instruction, so pair values where you can.
// sass: expect HMUL2 == 1
// sass: equals mul_f16_plain within 0 ulp
__device__ __half mul_f16(__half a, __half b) { return __hmul_rn(a, b); }

__device__ __half2 fma_f16x2_plain(__half2 a, __half2 b, __half2 c) {
  return each([](double x, double y, double z) { return fma(x, y, z); }, a, b, c);
}

// Two FP16 multiply-adds, each rounded once.
// sass: expect HFMA2 == 1
// sass: equals fma_f16x2_plain within 0 ulp
__device__ __half2 fma_f16x2(__half2 a, __half2 b, __half2 c) { return __hfma2(a, b, c); }

__device__ __half2 fma_relu_f16x2_plain(__half2 a, __half2 b, __half2 c) {
  auto f = [](double x, double y, double z) { return fma(x, y, z) < 0 ? 0 : fma(x, y, z); };
  return each(f, a, b, c);
}

// A multiply-add and its ReLU in one instruction. NaN stays NaN.
// sass: expect HFMA2.RELU == 1 on sm_80+
// sass: expect HSET2 == 1 on sm_75
// sass: equals fma_relu_f16x2_plain within 0 ulp
__device__ __half2 fma_relu_f16x2(__half2 a, __half2 b, __half2 c) {
#if __CUDA_ARCH__ >= 800
  return __hfma2_relu(a, b, c);
#else
  __half2 r = __hfma2(a, b, c);
  reinterpret_cast<unsigned&>(r) &= __hgeu2_mask(r, __float2half2_rn(0));
  return r;
#endif
}

__device__ __half2 max_f16x2_plain(__half2 a, __half2 b) {
  return each([](double x, double y, double) { return x > y || y != y ? x : y; }, a, b);
}

// Two maxima, ignoring NaN. On sm_75 the same intrinsic goes through FP32.
// sass: expect HMNMX2 == 1 on sm_80+
// sass: expect FMNMX == 2 on sm_75
// sass: equals max_f16x2_plain within 0 ulp
__device__ __half2 max_f16x2(__half2 a, __half2 b) { return __hmax2(a, b); }

__device__ unsigned less_mask_f16x2_plain(__half2 a, __half2 b) {
  return (__low2float(a) < __low2float(b) ? 0xffff : 0) |
         (__high2float(a) < __high2float(b) ? 0xffff0000 : 0);
}

// Two comparisons as a mask of 16 bits each, to select with one LOP3 and no predicate.
// sass: expect HSET2 == 1
// sass: equals less_mask_f16x2_plain
__device__ unsigned less_mask_f16x2(__half2 a, __half2 b) { return __hlt2_mask(a, b); }

__device__ int both_less_f16x2_plain(__half2 a, __half2 b) {
  return less_mask_f16x2_plain(a, b) == 0xffffffff;
}

// Two comparisons into two predicates, for a branch.
// sass: expect HSETP2 == 1
// sass: equals both_less_f16x2_plain
__device__ int both_less_f16x2(__half2 a, __half2 b) {
  int r;
  asm("{ .reg .pred p, q; setp.lt.f16x2 p|q, %1, %2; and.pred p, p, q; selp.s32 %0, 1, 0, p; }"
      : "=r"(r) : "r"(reinterpret_cast<unsigned&>(a)), "r"(reinterpret_cast<unsigned&>(b)));
  return r;
}

__device__ __half2 tanh_f16x2_plain(__half2 a) {
  return __floats2half2_rn(tanhf(__low2float(a)), tanhf(__high2float(a)));
}

// A trap: the packed tanh is packed only in PTX. It takes one MUFU for each half.
// Cure: none. `tanh_approx` takes one MUFU for each value too, and keeps it in FP32.
// sass: expect MUFU.TANH.F16* == 2
// sass: equals tanh_f16x2_plain within 4 ulp
__device__ __half2 tanh_f16x2(__half2 a) {
  asm("tanh.approx.f16x2 %0, %0;" : "+r"(reinterpret_cast<unsigned&>(a)));
  return a;
}

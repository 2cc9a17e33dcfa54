// The special function unit, and the divisions and roots built on it. MUFU flushes denormals, so
// only the .ftz forms are one instruction. Tolerances follow the errors that the PTX ISA states.
// sass: arch sm_75+

static __device__ float flush(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }

__device__ float exp2_ftz_plain(float x) { return flush(__double2float_rn(exp2(double(x)))); }

// 2^x, the exponential of a softmax: fold log2(e) into the scale.
// sass: expect MUFU.EX2 == 1
// sass: forbid FMUL|FSETP
// sass: equals exp2_ftz_plain within 2 ulp
__device__ float exp2_ftz(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ float exp2_denormal_plain(float x) { return __double2float_rn(exp2(double(x))); }

// A trap: without .ftz, a comparison and two multiplies surround the MUFU to keep denormals.
// Cure: `exp2_ftz`, where results below 2^-126 may become zero.
// sass: expect MUFU.EX2 == 1
// sass: expect FMUL == 2
// sass: equals exp2_denormal_plain within 4 ulp
__device__ float exp2_denormal(float x) {
  asm("ex2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ float log2_from_two_plain(float x) {
  return __double2float_rn(log2(double(fmaxf(x, 2))));
}

// log2(x). Near 1 only its absolute error is small, so this probe keeps x at 2 or more.
// sass: expect MUFU.LG2 == 1
// sass: equals log2_from_two_plain within 4 ulp
__device__ float log2_from_two(float x) {
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(fmaxf(x, 2)));
  return x;
}

__device__ float reciprocal_ftz_plain(float x) {
  return flush(__double2float_rn(__drcp_rn(flush(x))));
}

// 1/x to one unit in the last place, with no slow path.
// sass: expect MUFU.RCP == 1
// sass: forbid CALL|FFMA
// sass: equals reciprocal_ftz_plain within 1 ulp
__device__ float reciprocal_ftz(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ float rsqrt_ftz_plain(float x) { return __double2float_rn(rsqrt(double(flush(x)))); }

// 1/sqrt(x), as in RMSNorm.
// sass: expect MUFU.RSQ == 1
// sass: forbid CALL|FMUL
// sass: equals rsqrt_ftz_plain within 2 ulp
__device__ float rsqrt_ftz(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ float cos_within_one_plain(float x) {
  double square = fminf(fabsf(x), 1), sum = 1;
  square *= square;
  for (int n = 14; n > 0; n -= 2) sum = 1 - sum * square * (1.0 / (n * (n - 1)));
  return sum;
}

// MUFU takes turns, so a multiply comes first. Its error is absolute: this keeps |x| within 1.
// sass: expect MUFU.COS == 1
// sass: expect FMUL == 1
// sass: equals cos_within_one_plain within 12 ulp
__device__ float cos_within_one(float x) { return __cosf(fminf(fabsf(x), 1)); }

__device__ float tanh_approx_plain(float x) { return tanhf(x); }

// tanh in one instruction, as for GELU. Only 11 bits are right.
// sass: expect MUFU.TANH == 1
// sass: equals tanh_approx_plain within 8192 ulp
__device__ float tanh_approx(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ float div_f32_plain(float a, float b) { return __double2float_rn(__ddiv_rn(a, b)); }

// A trap: a / b refines a reciprocal, and calls a slow path when FCHK finds extreme operands.
// Cure: multiply by `reciprocal_ftz`, where the last two bits and denormals do not matter.
// sass: expect FCHK
// sass: expect MUFU.RCP
// sass: expect CALL
// sass: equals div_f32_plain within 0 ulp
__device__ float div_f32(float a, float b) { return a / b; }

__device__ float sqrt_f32_plain(float x) { return __double2float_rn(__dsqrt_rn(x)); }

// A trap: sqrtf is correctly rounded, so it refines MUFU.RSQ and has a slow path.
// Cure: multiply x by `rsqrt_ftz`, where x is positive, normal and finite, and need not be exact.
// sass: expect MUFU.RSQ
// sass: expect CALL
// sass: equals sqrt_f32_plain within 0 ulp
__device__ float sqrt_f32(float x) { return sqrtf(x); }

// A trap: FP64 division is an estimate of the high word, a chain of DFMA and a slow path.
// Cure: divide once and multiply by the reciprocal, where the last bit does not matter.
// sass: expect MUFU.RCP64H
// sass: expect DFMA >= 5
// sass: expect CALL
// sass: equals reference.py:divide within 0 ulp
__device__ double div_f64(double a, double b) { return a / b; }

// Cures for stray-fp64: FP32 values that are widened, computed on and narrowed again.
// sass: arch sm_90

// A trap: 0.1 is a double, so x is widened, multiplied in FP64 and narrowed again.
// sass: expect F2F.F64.F32 == 1
// sass: expect DMUL == 1
// sass: expect F2F.F32.F64 == 1
__device__ float float_literal_before(float x) { return x * 0.1; }

// Give each literal an f, and cast double constants such as M_PI to float. The constant is rounded
// first, so a product can change in its last bit, and a sum that cancels by more. A comparison or
// a conversion to an integer can then come out the other way.
// sass: expect FMUL == 1
// sass: forbid @fp64
// sass: equals float_literal_before within 1 ulp
// sass: faster float_literal_before >= 4 on sm_90
__device__ float float_literal_after(float x) { return x * 0.1f; }

// A trap: one double in the argument selects the FP64 exp, a long polynomial.
// sass: expect F2F.F64.F32 == 1
// sass: expect DFMA >= 10
// sass: expect F2F.F32.F64 == 1
__device__ float float_function_before(float x) { return exp(0.5 * x); }

// Call the function's f form, such as expf, on a float argument. It is less exact: expf is within
// 2 ulp of the rounded FP64 result, and further from it under -use_fast_math.
// sass: expect MUFU.EX2 == 1
// sass: forbid @fp64
// sass: equals float_function_before within 2 ulp
// sass: faster float_function_before >= 2 on sm_90
__device__ float float_function_after(float x) { return expf(0.5f * x); }

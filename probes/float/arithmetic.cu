// FP32 and FP64 arithmetic, comparisons and selections.
// sass: arch sm_75+

// The FP32 references work in FP64. Only the multiply-add is harmed by rounding twice.
__device__ float add_abs_f32_plain(float a, float b) {
  return __double2float_rn(__dadd_rn(fabsf(a), -b));
}

// Negation and absolute value are free: they are modifiers on the operands.
// sass: expect FADD == 1
// sass: limit instructions <= 2
// sass: equals add_abs_f32_plain within 0 ulp
__device__ float add_abs_f32(float a, float b) { return fabsf(a) - b; }

__device__ float mul_saturate_f32_plain(float a, float b) {
  float r = __double2float_rn(__dmul_rn(a, b));
  return r > 1 ? 1 : r > 0 ? r : 0;
}

// Clamping a result to [0, 1] is free. NaN becomes 0.
// sass: expect FMUL.SAT == 1
// sass: forbid FMNMX
// sass: equals mul_saturate_f32_plain within 0 ulp
__device__ float mul_saturate_f32(float a, float b) { return __saturatef(a * b); }

__device__ float fma_f32_plain(float a, float b, float c) {
  double product = __dmul_rn(a, b), down = __dadd_rd(product, c), up = __dadd_ru(product, c);
  return __double2float_rn(__double_as_longlong(down) & 1 ? down : up);
}

// nvcc fuses a product and a sum, and rounds once, unless it is given -fmad=false.
// sass: expect FFMA == 1
// sass: forbid FMUL|FADD
// sass: equals fma_f32_plain within 0 ulp
__device__ float fma_f32(float a, float b, float c) { return a * b + c; }

__device__ float mul_then_add_f32_plain(float a, float b, float c) {
  return __double2float_rn(__dadd_rn(__double2float_rn(__dmul_rn(a, b)), c));
}

// To match a CPU that rounds twice: __fmul_rn and __fadd_rn are never fused.
// sass: expect FMUL == 1
// sass: expect FADD == 1
// sass: forbid FFMA
// sass: equals mul_then_add_f32_plain within 0 ulp
__device__ float mul_then_add_f32(float a, float b, float c) {
  return __fadd_rn(__fmul_rn(a, b), c);
}

// 0.1 is split into 24 and 29 bits, so that both products are exact and their sum rounds once.
__device__ float scale_by_double_literal_plain(float x) {
  return __double2float_rn(__dadd_rn(__dmul_rn(x, 0x1.999998p-4), __dmul_rn(x, 0x1.999999ap-28)));
}

// A trap: a literal without its f makes the product FP64, with a conversion on each side.
// Cure: write 0.1f. The product is then FP32, and its last bit may differ.
// sass: expect DMUL == 1
// sass: expect F2F == 2
// sass: equals scale_by_double_literal_plain within 0 ulp
__device__ float scale_by_double_literal(float x) { return x * 0.1; }

// Integers in the order of the floats, with both zeros equal.
static __device__ int rank(float x) {
  int bits = __float_as_int(x);
  return bits < 0 ? -(bits & 0x7fffffff) : bits;
}
static __device__ bool is_nan(float x) { return (__float_as_int(x) & 0x7fffffff) > 0x7f800000; }
static __device__ bool less(float a, float b) {
  return !is_nan(a) && !is_nan(b) && rank(a) < rank(b);
}

__device__ float max_f32_plain(float a, float b) { return less(a, b) || is_nan(a) ? b : a; }

// The larger of two floats, ignoring NaN.
// sass: expect FMNMX == 1
// sass: equals max_f32_plain within 0 ulp
__device__ float max_f32(float a, float b) { return fmaxf(a, b); }

__device__ float max3_f32_plain(float a, float b, float c) {
  return max_f32_plain(max_f32_plain(a, b), c);
}

// The largest of three floats, as in softmax. It is one instruction on sm_100, but not on sm_120.
// sass: expect FMNMX3 == 1 on sm_100
// sass: expect FMNMX == 2 on sm_75-sm_90, sm_120
// sass: equals max3_f32_plain within 0 ulp
__device__ float max3_f32(float a, float b, float c) { return fmaxf(fmaxf(a, b), c); }

__device__ float max_nan_f32_plain(float a, float b) { return less(a, b) || is_nan(b) ? b : a; }

// A maximum that passes NaN on, as NumPy's does. No intrinsic gives it.
// sass: expect FMNMX.NAN == 1 on sm_80+
// sass: expect FSETP on sm_75
// sass: equals max_nan_f32_plain within 0 ulp
__device__ float max_nan_f32(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}

__device__ float max_by_select_f32_plain(float a, float b) { return less(b, a) ? a : b; }

// A trap: a > b ? a : b treats NaN differently from fmaxf, so it stays a compare and a select.
// Cure: `max_f32`, which ignores a NaN in either place.
// sass: expect FSETP == 1
// sass: expect FSEL == 1
// sass: forbid FMNMX
// sass: equals max_by_select_f32_plain within 0 ulp
__device__ float max_by_select_f32(float a, float b) { return a > b ? a : b; }

__device__ float step_f32_plain(float a, float b) { return less(a, b); }

// A comparison as 1.0f or 0.0f, with no predicate.
// sass: expect FSET.BF == 1
// sass: equals step_f32_plain
__device__ float step_f32(float a, float b) {
  asm("set.lt.f32.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// An FP64 addition: half of FP32's rate on data-centre parts, and far less on the others.
// sass: expect DADD == 1
// sass: equals reference.py:add within 0 ulp
__device__ double add_f64(double a, double b) { return a + b; }

// An FP64 product, which is also what `x * 0.1` is for a float x.
// sass: expect DMUL == 1
// sass: equals reference.py:multiply within 0 ulp
__device__ double mul_f64(double a, double b) { return a * b; }

// In 128-bit integers. Bits shifted out in aligning the terms stick to the last place.
__device__ double fma_f64_plain(double a, double b, double c) {
  using Wide = unsigned __int128;
  if (!isfinite(a) || !isfinite(b) || a == 0 || b == 0 || c == 0) return __dmul_rn(a, b) + c;
  if (!isfinite(c)) return c;
  auto whole = [](double x, int* e) { return (unsigned long long)(fabs(frexp(x, e)) * 0x1p53); };
  auto shift = [](Wide x, int n) { return n > 127 ? Wide(1) : x >> n | (x >> n << n != x); };
  int ea, eb, ec;
  Wide p = Wide(whole(a, &ea)) * whole(b, &eb) << 20, q = Wide(whole(c, &ec)) << 73;
  int e = max(ea + eb, ec);
  p = shift(p, e - ea - eb), q = shift(q, e - ec);
  bool p_negative = (a < 0) != (b < 0), negative = p > q ? p_negative : c < 0;
  Wide sum = p_negative == (c < 0) ? p + q : p > q ? p - q : q - p;
  if (sum == 0) return 0;
  int length = sum >> 64 ? 128 - __clzll(sum >> 64) : 64 - __clzll(sum);
  int drop = max(length - 55, -950 - e);  // keeps two bits below the result's last place
  unsigned long long m = drop > 0 ? shift(sum, drop) : sum << -drop;
  double r = ldexp(double((m + 1 + (m >> 2 & 1)) >> 2), e + drop - 124);
  return negative ? -r : r;
}

// An FP64 multiply-add, rounded once.
// sass: expect DFMA == 1
// sass: equals fma_f64_plain within 0 ulp
__device__ double fma_f64(double a, double b, double c) { return fma(a, b, c); }

__device__ double max_f64_plain(double a, double b) {
  long long x = __double_as_longlong(a), y = __double_as_longlong(b), all = ~0ull >> 1;
  if ((x & all) > 0x7ffll << 52) return b;
  if ((y & all) > 0x7ffll << 52) return a;
  return (x < 0 ? -(x & all) : x) < (y < 0 ? -(y & all) : y) ? b : a;
}

// A trap: FP64 has no maximum instruction. fmax is a comparison, selects and a fix for NaN.
// Cure: `max_f32`, where the values fit in a float.
// sass: expect DSETP
// sass: expect SEL|FSEL
// sass: equals max_f64_plain within 0 ulp
__device__ double max_f64(double a, double b) { return fmax(a, b); }

// 32-bit and 64-bit integer arithmetic. There is no 64-bit multiplier and no divider.
// sass: arch sm_75+

// References from other instructions: adding by carries, and multiplying by 16-bit pieces.
template <class T> static __device__ T add_by_bits(T a, T b) {
  T carry = a & b, spread = a ^ b;
  for (int step = 1; step < 8 * sizeof(T); step *= 2)
    carry |= spread & carry << step, spread &= spread << step;
  return a ^ b ^ carry << 1;
}
static __device__ unsigned long long product(unsigned a, unsigned b) {
  unsigned long long sum = 0;
  for (int i = 0; i < 32; i += 16)
    for (int j = 0; j < 32; j += 16)
      sum += (unsigned long long)__umul24(a >> i & 0xffff, b >> j & 0xffff) << (i + j);
  return sum;
}

__device__ unsigned add3_plain(unsigned a, unsigned b, unsigned c) {
  return add_by_bits(a ^ b ^ c, ((a & b) | (a & c) | (b & c)) << 1);
}

// Three terms cost the same as two.
// sass: expect IADD3 == 1
// sass: equals add3_plain
__device__ unsigned add3(unsigned a, unsigned b, unsigned c) { return a + b + c; }

__device__ uint3 add_u96_plain(uint3 a, uint3 b) {
  unsigned x = add_by_bits(a.x, b.x), y = add_by_bits(a.y, b.y);
  unsigned first = x < a.x, second = y < a.y || (first && y == ~0u);
  return {x, y + first, a.z + b.z + second};
}

// A carry chain for long integers: one instruction a word, with the carry in a predicate.
// sass: expect IADD3.X|IMAD.X|IADD.X == 2
// sass: forbid ISETP|SEL
// sass: equals add_u96_plain
__device__ uint3 add_u96(uint3 a, uint3 b) {
  asm("add.cc.u32 %0, %0, %3; addc.cc.u32 %1, %1, %4; addc.u32 %2, %2, %5;"
      : "+r"(a.x), "+r"(a.y), "+r"(a.z) : "r"(b.x), "r"(b.y), "r"(b.z));
  return a;
}

__device__ unsigned shift_add_plain(unsigned base, unsigned index) {
  return add_by_bits(base, index << 4);
}

// A constant shift and an add in one instruction, as in address arithmetic.
// sass: expect LEA|IMAD == 1
// sass: equals shift_add_plain
__device__ unsigned shift_add(unsigned base, unsigned index) { return base + (index << 4); }

__device__ unsigned shift_right_add_plain(unsigned base, unsigned x) {
  return add_by_bits(base, x >> 5);
}

// A right shift and an add are one instruction too.
// sass: expect LEA.HI == 1
// sass: equals shift_right_add_plain
__device__ unsigned shift_right_add(unsigned base, unsigned x) { return base + (x >> 5); }

__device__ unsigned mad_u32_plain(unsigned a, unsigned b, unsigned c) { return product(a, b) + c; }

// A full 32-bit multiply-add. __umul24 gains nothing over it.
// sass: expect IMAD == 1
// sass: equals mad_u32_plain
__device__ unsigned mad_u32(unsigned a, unsigned b, unsigned c) { return a * b + c; }

__device__ unsigned long long mul_wide_plain(unsigned a, unsigned b) { return product(a, b); }

// 32 by 32 bits to 64. It is one instruction while both operands are known to fit in 32 bits.
// sass: expect IMAD.WIDE.U32 == 1
// sass: equals mul_wide_plain
__device__ unsigned long long mul_wide(unsigned a, unsigned b) { return (unsigned long long)a * b; }

__device__ unsigned mul_high_plain(unsigned a, unsigned b) { return product(a, b) >> 32; }

// The high word of a product, for hashing into a range or dividing by a prepared reciprocal.
// sass: expect IMAD.HI.U32|IMAD.WIDE.U32 == 1
// sass: equals mul_high_plain
__device__ unsigned mul_high(unsigned a, unsigned b) { return __umulhi(a, b); }

__device__ unsigned long long mul_high_u64_plain(unsigned long long a, unsigned long long b) {
  unsigned long long first = product(a >> 32, b) + (product(a, b) >> 32);
  unsigned long long second = product(a, b >> 32) + unsigned(first);
  return product(a >> 32, b >> 32) + (first >> 32) + (second >> 32);
}

// A trap: one PTX instruction, but four wide multiplies and their carries.
// Cure: `mul_high` or `mul_wide`, where the operands fit in 32 bits.
// sass: expect IMAD.WIDE|IMAD.HI >= 4
// sass: equals mul_high_u64_plain
__device__ unsigned long long mul_high_u64(unsigned long long a, unsigned long long b) {
  return __umul64hi(a, b);
}

__device__ unsigned abs_s32_plain(int x) { return add_by_bits<unsigned>(x ^ x >> 31, x < 0); }

// The absolute value. INT_MIN stays as it is.
// sass: expect IABS == 1
// sass: equals abs_s32_plain
__device__ unsigned abs_s32(int x) {
  asm("abs.s32 %0, %0;" : "+r"(x));
  return x;
}

__device__ int min_s32_plain(int a, int b) {
  long long difference = (long long)a - b;
  return b + (difference & difference >> 63);
}

// The smaller of two integers. The opcode changes its name at sm_90.
// sass: expect VIMNMX == 1 on sm_90+
// sass: expect IMNMX == 1 on sm_75-sm_89
// sass: equals min_s32_plain
__device__ int min_s32(int a, int b) { return min(a, b); }

__device__ long long min_s64_plain(long long a, long long b) {
  __int128 difference = __int128(a) - b;
  return b + (difference & difference >> 127);
}

// The smaller of two 64-bit integers: one instruction on sm_120, and four elsewhere.
// sass: expect IMNMX.S64 == 1 on sm_120
// sass: expect SEL == 2 on sm_75-sm_100
// sass: equals min_s64_plain
__device__ long long min_s64(long long a, long long b) { return min(a, b); }

__device__ int keep_if_less_plain(int x, int limit) { return x & ((long long)x - limit) >> 63; }

// A conditional expression needs no branch: a comparison sets a predicate, and SEL reads it.
// sass: expect ISETP == 1
// sass: expect SEL == 1
// sass: forbid BRA
// sass: equals keep_if_less_plain
__device__ int keep_if_less(int x, int limit) { return x < limit ? x : 0; }

// A quotient of 32-bit integers is never near enough to a whole number to round up to it in FP64.
__device__ unsigned div_u32_plain(unsigned a, unsigned b) { return b ? __ddiv_rn(a, b) : 0; }

// A trap: division by a variable is a float reciprocal, two conversions and corrections.
// Cure: `div_by_constant`, or `mul_high` by a reciprocal that the host prepared.
// sass: expect MUFU.RCP == 1
// sass: expect F2I == 1
// sass: limit instructions >= 15
// sass: equals div_u32_plain
__device__ unsigned div_u32(unsigned a, unsigned b) { return b ? a / b : 0; }

__device__ unsigned div_by_constant_plain(unsigned a) { return div_u32_plain(a, 10); }

// Division by a constant is a multiply and a shift, so make divisors template arguments.
// sass: expect IMAD.WIDE.U32|IMAD.HI.U32 == 1
// sass: forbid MUFU|CALL
// sass: equals div_by_constant_plain
__device__ unsigned div_by_constant(unsigned a) { return a / 10; }

// A trap: 64-bit division calls a subroutine. A size_t index is the usual way to get one.
// Cure: `div_u32`, where both operands fit in 32 bits, or `div_by_constant`.
// sass: expect CALL(*div_u64*) == 1
// sass: equals reference.py:div_u64
__device__ unsigned long long div_u64(unsigned long long a, unsigned long long b) {
  return b ? a / b : 0;
}

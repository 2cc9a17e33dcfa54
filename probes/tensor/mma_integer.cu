// Integer mma.sync and movmatrix, on fragments in registers. A whole warp must call each of them.
// In the m8n8 shapes, lane 4r+q holds quarter q of row r of A (ab.x) and of column r of B (ab.y).
// sass: arch sm_75+

// References by shuffles. Lane 4r+q computes columns 2q and 2q+1 of row r; values are BITS wide.
template <int BITS>
static __device__ int dot(unsigned a, unsigned b, unsigned sum) {
  if (BITS == 1) return sum + __popc(a ^ b);
  for (int i = 0; i < 32; i += BITS) sum += (int(a << i) >> 32 - BITS) * (int(b << i) >> 32 - BITS);
  return sum;
}
template <int BITS>
static __device__ int2 product(unsigned a, unsigned b, int2 c) {
  int first = threadIdx.x & 28, column = threadIdx.x % 4 * 8;
#pragma unroll 1
  for (int q = 0; q < 4; ++q) {
    unsigned row = __shfl_sync(~0u, a, first + q);
    c.x = dot<BITS>(row, __shfl_sync(~0u, b, column + q), c.x);
    c.y = dot<BITS>(row, __shfl_sync(~0u, b, column + 4 + q), c.y);
  }
  return c;
}
__device__ int2 mma_s8_m8n8k16_plain(uint2 ab, int2 c) { return product<8>(ab.x, ab.y, c); }
__device__ int2 mma_s4_m8n8k32_plain(uint2 ab, int2 c) { return product<4>(ab.x, ab.y, c); }
__device__ int2 mma_b1_xor_plain(uint2 ab, int2 c) { return product<1>(ab.x, ab.y, c); }
__device__ int4 mma_s8_m16n8k32_plain(uint4 a, uint2 b, int4 c) {
  int2 top = product<8>(a.z, b.y, product<8>(a.x, b.x, {c.x, c.y}));
  int2 bottom = product<8>(a.w, b.y, product<8>(a.y, b.x, {c.z, c.w}));
  return {top.x, top.y, bottom.x, bottom.y};
}
__device__ unsigned movmatrix_transpose_plain(unsigned pair) {
  int from = threadIdx.x % 4 * 8 + threadIdx.x % 32 / 8, shift = threadIdx.x & 4 ? 16 : 0;
  unsigned low = __shfl_sync(~0u, pair, from), high = __shfl_sync(~0u, pair, from + 4);
  return (low >> shift & 0xffff) | high >> shift << 16;
}

// The int8 shape that every arch takes. From sm_100 it is padded to twice its size.
// sass: expect IMMA.8816.S8.S8 == 1 on sm_75-sm_90
// sass: expect IMMA.16816.S8.S8 == 1 on sm_100+
// sass: equals mma_s8_m8n8k16_plain
__device__ int2 mma_s8_m8n8k16(uint2 ab, int2 c) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+r"(c.x), "+r"(c.y) : "r"(ab.x), "r"(ab.y));
  return c;
}

// The widest int8 shape, from sm_80. On sm_75, four small products take the same fragments.
// sass: expect IMMA.16832.S8.S8 == 1 on sm_80+
// sass: expect IMMA.8816.S8.S8 == 4 on sm_75
// sass: equals mma_s8_m16n8k32_plain
__device__ int4 mma_s8_m16n8k32(uint4 a, uint2 b, int4 c) {
  asm volatile(
#if __CUDA_ARCH__ >= 800
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
#else
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%4}, {%8}, {%0,%1};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%5}, {%8}, {%2,%3};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%6}, {%9}, {%0,%1};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%7}, {%9}, {%2,%3};"
#endif
      : "+r"(c.x), "+r"(c.y), "+r"(c.z), "+r"(c.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return c;
}

// A trap: int4 is native only up to sm_89. Later archs call a routine that unpacks it to int8.
// Cure: from sm_90, unpack to int8 once and use `mma_s8_m16n8k32`.
// sass: expect IMMA.8832.S4.S4 == 1 on sm_75-sm_89
// sass: expect CALL(*mma_sub_byte*) == 1 on sm_90+
// sass: equals mma_s4_m8n8k32_plain
__device__ int2 mma_s4_m8n8k32(uint2 ab, int2 c) {
  asm volatile("mma.sync.aligned.m8n8k32.row.col.s32.s4.s4.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+r"(c.x), "+r"(c.y) : "r"(ab.x), "r"(ab.y));
  return c;
}

// A trap: Hamming distances by XOR are native only up to sm_89. Later archs call a routine.
// Cure: from sm_90, XOR the words and use `count_ones`.
// sass: expect BMMA.XOR.POPC == 1 on sm_75-sm_89
// sass: expect CALL(*mma_bit*) == 1 on sm_90+
// sass: equals mma_b1_xor_plain
__device__ int2 mma_b1_xor(uint2 ab, int2 c) {
  asm volatile("mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.xor.popc"
               " {%0,%1}, {%2}, {%3}, {%0,%1};" : "+r"(c.x), "+r"(c.y) : "r"(ab.x), "r"(ab.y));
  return c;
}

// Transpose an 8x8 fragment of 16-bit values across the warp, without shared memory.
// sass: expect MOVM.16.MT88 == 1
// sass: forbid SHFL
// sass: equals movmatrix_transpose_plain
__device__ unsigned movmatrix_transpose(unsigned pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// Bytes and 16-bit pairs in one register: dot products, the SIMD video intrinsics and DPX. Most
// video intrinsics are emulated on every arch here, and DPX is emulated before sm_90.
// sass: arch sm_75+

static __device__ int s8(unsigned x, int i) { return (signed char)(x >> 8 * i); }
static __device__ int u8(unsigned x, int i) { return x >> 8 * i & 255; }
static __device__ int s16(unsigned x, int i) { return short(x >> 16 * i); }
static __device__ unsigned pair(unsigned lo, unsigned hi) { return hi << 16 | (lo & 0xffff); }
// With no comparison, so that it cannot become the instruction under test.
static __device__ int larger(long long a, long long b) { return a - ((a - b) & (a - b) >> 63); }

__device__ int dot4_s8_plain(int a, int b, int c) {
  unsigned sum = c;
  for (int i = 0; i < 4; ++i) sum += s8(a, i) * s8(b, i);
  return sum;
}

// Four int8 products added to an int32: the inner loop of a quantised dot product.
// sass: expect IDP.4A.S8.S8 == 1
// sass: equals dot4_s8_plain
__device__ int dot4_s8(int a, int b, int c) { return __dp4a(a, b, c); }

__device__ int dot4_u8_s8_plain(unsigned a, int b, int c) {
  unsigned sum = c;
  for (int i = 0; i < 4; ++i) sum += u8(a, i) * s8(b, i);
  return sum;
}

// Unsigned activations by signed weights. __dp4a has no overload for it, but PTX does.
// sass: expect IDP.4A.U8.S8 == 1
// sass: equals dot4_u8_s8_plain
__device__ int dot4_u8_s8(unsigned a, int b, int c) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}

__device__ int dot2_s16_s8_plain(int a, int b, int c) {
  return unsigned(c) + s16(a, 0) * s8(b, 0) + s16(a, 1) * s8(b, 1);
}

// Two int16 values by the low two int8 values of b, added to an int32.
// sass: expect IDP.2A.LO.S16.S8 == 1
// sass: equals dot2_s16_s8_plain
__device__ int dot2_s16_s8(int a, int b, int c) { return __dp2a_lo(a, b, c); }

__device__ unsigned sad_u8x4_plain(unsigned a, unsigned b, unsigned sum) {
  for (int i = 0; i < 4; ++i) sum += abs(u8(a, i) - u8(b, i));
  return sum;
}

// The sum of four absolute differences, as in block matching. sm_120 emulates it.
// sass: expect VABSDIFF4.U8.ACC == 1 on sm_75-sm_100
// sass: forbid VABSDIFF4 on sm_120
// sass: equals sad_u8x4_plain
__device__ unsigned sad_u8x4(unsigned a, unsigned b, unsigned sum) {
  asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

__device__ unsigned add_saturate_s8x4_plain(unsigned a, unsigned b) {
  unsigned r = 0;
  for (int i = 0; i < 4; ++i) r |= (min(max(s8(a, i) + s8(b, i), -128), 127) & 255u) << 8 * i;
  return r;
}

// A trap: __vaddss4 looks like one instruction, and is a sequence of masks and adds.
// Cure: add in 32 bits, and saturate once at the end with `pack_s32_to_s8`.
// sass: expect LOP3 >= 3
// sass: limit instructions >= 7
// sass: equals add_saturate_s8x4_plain
__device__ unsigned add_saturate_s8x4(unsigned a, unsigned b) { return __vaddss4(a, b); }

__device__ unsigned max_u8x4_video_plain(unsigned a, unsigned b) {
  unsigned r = 0;
  for (int i = 0; i < 4; ++i) r |= unsigned(larger(u8(a, i), u8(b, i))) << 8 * i;
  return r;
}

// A trap: ptxas accepts the video instruction vmax4, and expands it into a long sequence.
// Cure: from sm_90, widen to 16 bits and take two maxima at a time with __vmaxu2.
// sass: limit instructions >= 7
// sass: equals max_u8x4_video_plain
__device__ unsigned max_u8x4_video(unsigned a, unsigned b) {
  asm("vmax4.u32.u32.u32 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0));
  return a;
}

__device__ unsigned add_s16x2_plain(unsigned a, unsigned b) {
  return pair(a + b, (a >> 16) + (b >> 16));
}

// Two wrapping 16-bit additions: one instruction from sm_90 on, masks and an add before.
// sass: expect VIADD.16x2 == 1 on sm_90+
// sass: expect LOP3 on sm_75-sm_89
// sass: equals add_s16x2_plain
__device__ unsigned add_s16x2(unsigned a, unsigned b) {
#if __CUDA_ARCH__ >= 900
  asm("add.s16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#else
  return __vadd2(a, b);
#endif
}

__device__ int max3_s32_plain(int a, int b, int c) { return larger(larger(a, b), c); }

// DPX: the largest of three integers.
// sass: expect VIMNMX3 == 1 on sm_90, sm_100
// sass: expect IMNMX == 2 on sm_75-sm_89
// sass: expect VIMNMX == 2 on sm_120
// sass: equals max3_s32_plain
__device__ int max3_s32(int a, int b, int c) { return __vimax3_s32(a, b, c); }

__device__ int add_max_s32_plain(int a, int b, int c) { return larger(int(unsigned(a) + b), c); }

// DPX: max(a + b, c), the step of Smith-Waterman and of longest paths.
// sass: expect VIADDMNMX == 1 on sm_90, sm_100
// sass: expect IMNMX == 1 on sm_75-sm_89
// sass: expect VIMNMX == 1 on sm_120
// sass: equals add_max_s32_plain
__device__ int add_max_s32(int a, int b, int c) { return __viaddmax_s32(a, b, c); }

__device__ unsigned max_relu_s16x2_plain(unsigned a, unsigned b) {
  return pair(larger(larger(s16(a, 0), s16(b, 0)), 0), larger(larger(s16(a, 1), s16(b, 1)), 0));
}

// A trap: DPX compiles on every arch, but before sm_90 the 16-bit forms are long sequences.
// Cure: before sm_90, keep each value in a register of its own, as `max3_s32` does.
// sass: expect VIMNMX.S16x2.RELU == 1 on sm_90+
// sass: limit instructions >= 6 on sm_75-sm_89
// sass: equals max_relu_s16x2_plain
__device__ unsigned max_relu_s16x2(unsigned a, unsigned b) { return __vimax_s16x2_relu(a, b); }

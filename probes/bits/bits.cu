// Counting, moving and masking bits, and moving them between registers and predicates.
// sass: arch sm_75+

__device__ int count_ones_plain(unsigned x) {
  x -= x >> 1 & 0x55555555;
  x = (x & 0x33333333) + (x >> 2 & 0x33333333);
  return (x + (x >> 4) & 0x0f0f0f0f) % 255;
}

// The number of set bits, as in a Hamming distance or the count of a ballot.
// sass: expect POPC == 1
// sass: equals count_ones_plain
__device__ int count_ones(unsigned x) { return __popc(x); }

__device__ int highest_bit_plain(unsigned x) {
  for (int step = 1; step < 32; step *= 2) x |= x >> step;
  return count_ones_plain(x) - 1;
}

// The position of the highest set bit, or -1. __clz is this and a subtraction.
// sass: expect FLO.U32 == 1
// sass: limit instructions <= 2
// sass: equals highest_bit_plain
__device__ int highest_bit(unsigned x) {
  int r;
  asm("bfind.u32 %0, %1;" : "=r"(r) : "r"(x));
  return r;
}

__device__ int lowest_bit_plain(unsigned x) { return x ? count_ones_plain(x ^ (x - 1)) : 0; }

// A trap: nothing searches from the low end, so __ffs reverses first. Walk masks from the top.
// Cure: `highest_bit`, where the order of the walk does not matter.
// sass: expect BREV == 1
// sass: expect FLO == 1
// sass: equals lowest_bit_plain
__device__ int lowest_bit(unsigned x) { return __ffs(x); }

__device__ unsigned reverse_bits_plain(unsigned x) {
  unsigned r = 0;
  for (int i = 0; i < 32; ++i) r += (x >> i & 1) * (0x80000000u >> i);
  return r;
}

// Bit reversal, as for the indices of an FFT.
// sass: expect BREV == 1
// sass: equals reverse_bits_plain
__device__ unsigned reverse_bits(unsigned x) { return __brev(x); }

__device__ unsigned majority_plain(unsigned a, unsigned b, unsigned c) {
  return (0ull + a + b + c - (a ^ b ^ c)) / 2;
}

// Any function of three bits is one instruction. Its table is that function of 0xf0, 0xcc, 0xaa.
// sass: expect LOP3 == 1
// sass: equals majority_plain
__device__ unsigned majority(unsigned a, unsigned b, unsigned c) {
  asm("lop3.b32 %0, %0, %1, %2, 0xe8;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

__device__ unsigned permute_bytes_plain(unsigned lo, unsigned hi, unsigned selector) {
  unsigned r = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    unsigned byte = (selector & 4 ? hi : lo) >> 8 * (selector & 3) & 255;
    r |= (selector & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
  }
  return r;
}

// Any four of eight bytes, or a table look-up. Bit 3 of a selector spreads that byte's sign.
// sass: expect PRMT == 1
// sass: limit instructions <= 2
// sass: equals permute_bytes_plain
__device__ unsigned permute_bytes(unsigned lo, unsigned hi, unsigned selector) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(lo) : "r"(hi), "r"(selector));
  return lo;
}

__device__ unsigned rotate_left_plain(unsigned x, unsigned n) {
  unsigned power = 1u << (n & 31);
  return x * power + __umulhi(x, power);
}

// A rotation is a funnel shift of a word with itself. The count wraps at 32.
// sass: expect SHF.L.W == 1
// sass: equals rotate_left_plain
__device__ unsigned rotate_left(unsigned x, unsigned n) { return __funnelshift_l(x, x, n); }

__device__ unsigned bit_mask_plain(unsigned start, unsigned width) {
  return ((1ull << (width & 31)) - 1) << (start & 31);
}

// A run of ones from its start and width, which both wrap at 32.
// sass: expect BMSK == 1
// sass: equals bit_mask_plain
__device__ unsigned bit_mask(unsigned start, unsigned width) {
  asm("bmsk.wrap.b32 %0, %0, %1;" : "+r"(start) : "r"(width));
  return start;
}

__device__ int sign_extend_plain(unsigned x, unsigned width) {
  unsigned size = 1u << (width & 31), sign = size >> 1;
  return ((x & (size - 1)) ^ sign) - sign;
}

// The low bits of a word as a signed number, as for int4. The width wraps at 32.
// sass: expect SGXT == 1
// sass: equals sign_extend_plain
__device__ int sign_extend(unsigned x, unsigned width) {
  asm("szext.wrap.s32 %0, %0, %1;" : "+r"(x) : "r"(width));
  return x;
}

__device__ unsigned extract_field_plain(unsigned x, unsigned start, unsigned width) {
  return x >> (start & 31) & ((1u << (width & 31)) - 1);
}

// A trap: bfe has no instruction of its own on these archs. It is a shift and an extension.
// Cure: a shift and a mask with constants, where the field's place is known.
// sass: expect SHF
// sass: limit instructions >= 4
// sass: equals extract_field_plain
__device__ unsigned extract_field(unsigned x, unsigned start, unsigned width) {
  asm("bfe.u32 %0, %0, %1, %2;" : "+r"(x) : "r"(start & 31), "r"(width & 31));
  return x;
}

__device__ unsigned insert_field_plain(unsigned x, unsigned field, unsigned start, unsigned width) {
  unsigned mask = bit_mask_plain(start, width);
  return (x & ~mask) | (field << (start & 31) & mask);
}

// A trap: bfi is emulated too, by a mask, a shift and a LOP3.
// Cure: `permute_bytes`, where the field is whole bytes.
// sass: expect BMSK
// sass: expect LOP3
// sass: equals insert_field_plain
__device__ unsigned insert_field(unsigned x, unsigned field, unsigned start, unsigned width) {
  asm("bfi.b32 %0, %1, %0, %2, %3;" : "+r"(x) : "r"(field), "r"(start & 31), "r"(width & 31));
  return x;
}

__device__ uint4 select_by_bits_plain(unsigned mask, uint4 a, uint4 b) {
  auto pick = [=](int i, unsigned x, unsigned y) { return y + (x - y) * (mask >> i & 1); };
  return {pick(1, a.x, b.x), pick(2, a.y, b.y), pick(3, a.z, b.z), pick(4, a.w, b.w)};
}

// Tests of several bits in one byte of a mask become one move into the predicates.
// sass: expect R2P == 1
// sass: equals select_by_bits_plain
__device__ uint4 select_by_bits(unsigned mask, uint4 a, uint4 b) {
  return {mask & 2 ? a.x : b.x, mask & 4 ? a.y : b.y, mask & 8 ? a.z : b.z, mask & 16 ? a.w : b.w};
}

__device__ int two_of_three_below_plain(int a, int b, int c, int limit) {
  return (a < limit) + (b < limit) + (c < limit) >= 2;
}

// Logic on conditions stays in the predicates. Write & and |, which need no branch.
// sass: expect PLOP3
// sass: forbid BRA
// sass: equals two_of_three_below_plain
__device__ int two_of_three_below(int a, int b, int c, int limit) {
  bool p = a < limit, q = b < limit, r = c < limit;
  return (p & q) | (r & (p | q));
}

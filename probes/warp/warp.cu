// Exchanges within a warp. The probes assume full warps and a block of one dimension.
// Where ptxas cannot prove that the warp is converged, as in a function compiled alone, it adds a
// second copy of each exchange behind a BRA.DIV. So the counts here are lower bounds.
// sass: arch sm_75+

// The references go through shared memory: this returns every lane's x.
static __device__ const unsigned* lanes(unsigned x) {
  __shared__ unsigned values[1024];
  __syncwarp();
  values[threadIdx.x] = x;
  __syncwarp();
  return values + (threadIdx.x & ~31);
}

__device__ unsigned read_lane_plain(unsigned x, unsigned lane) { return lanes(x)[lane & 31]; }

// Each lane reads the lane that it names: a broadcast, or a table of 32 entries in a register.
// sass: expect SHFL.IDX
// sass: equals read_lane_plain
__device__ unsigned read_lane(unsigned x, unsigned lane) { return __shfl_sync(~0u, x, lane & 31); }

__device__ unsigned long long swap_lanes_u64_plain(unsigned long long x) {
  unsigned other = (threadIdx.x & 31) ^ 1, lo = lanes(x)[other];
  return (unsigned long long)lanes(x >> 32)[other] << 32 | lo;
}

// A trap: a shuffle moves 32 bits, so a double or a 64-bit integer takes two.
// Cure: shuffle 32 bits where the value fits in them, as `read_lane` does.
// sass: expect SHFL.BFLY >= 2
// sass: equals swap_lanes_u64_plain
__device__ unsigned long long swap_lanes_u64(unsigned long long x) {
  return __shfl_xor_sync(~0u, x, 1);
}

__device__ unsigned warp_scan_plain(unsigned x) {
  const unsigned* all = lanes(x);
  unsigned sum = 0;
  for (unsigned i = 0; i < 32; ++i) sum += i <= (threadIdx.x & 31) ? all[i] : 0;
  return sum;
}

// An inclusive prefix sum. The shuffle's own predicate says whether the source lane exists.
// sass: expect SHFL.UP >= 5
// sass: forbid ISETP on sm_90+
// sass: equals warp_scan_plain
__device__ unsigned warp_scan(unsigned x) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2)
    asm volatile("{ .reg .u32 t; .reg .pred p;\n"
                 "  shfl.sync.up.b32 t|p, %0, %1, 0, -1;\n"
                 "  @p add.u32 %0, %0, t; }"
                 : "+r"(x) : "r"(step));
  return x;
}

__device__ unsigned ballot_negative_plain(int x) {
  const unsigned* all = lanes(x);
  unsigned mask = 0;
  for (int i = 0; i < 32; ++i) mask |= all[i] >> 31 << i;
  return mask;
}

// One bit from every lane, as for stream compaction.
// sass: expect VOTE.ANY|VOTEU.ANY
// sass: equals ballot_negative_plain
__device__ unsigned ballot_negative(int x) { return __ballot_sync(~0u, x < 0); }

__device__ int all_negative_plain(int x) { return ballot_negative_plain(x) == ~0u; }

// Whether every lane agrees, to take a fast path without diverging.
// sass: expect VOTE.ALL on sm_80+
// sass: expect VOTE.ANY on sm_75
// sass: equals all_negative_plain
__device__ int all_negative(int x) { return __all_sync(~0u, x < 0); }

__device__ unsigned match_digit_plain(unsigned key) {
  const unsigned* all = lanes(key & 15);
  unsigned mask = 0;
  for (int i = 0; i < 32; ++i) mask |= unsigned(all[i] == (key & 15)) << i;
  return mask;
}

// The lanes that hold the same digit, as in a radix sort or a histogram.
// sass: expect MATCH.ANY
// sass: equals match_digit_plain
__device__ unsigned match_digit(unsigned key) { return __match_any_sync(~0u, key & 15); }

__device__ unsigned warp_sum_plain(unsigned x) {
  const unsigned* all = lanes(x);
  unsigned sum = 0;
  for (int i = 0; i < 32; ++i) sum += all[i];
  return sum;
}

// The sum of a warp's integers, in place of five shuffles. There is no such sum for floats.
// sass: expect REDUX.SUM on sm_80+
// sass: forbid SHFL on sm_80+
// sass: expect SHFL.BFLY >= 5 on sm_75
// sass: equals warp_sum_plain
__device__ unsigned warp_sum(unsigned x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(~0u, x);
#else
  for (int step = 16; step; step /= 2) x += __shfl_xor_sync(~0u, x, step);
  return x;
#endif
}

__device__ float warp_abs_max_plain(float x) {
  const unsigned* all = lanes(__float_as_uint(x));
  float largest = 0;
  for (int i = 0; i < 32; ++i) {
    float m = fabsf(__uint_as_float(all[i]));
    if (m > largest || m != m) largest = m;
  }
  return largest;
}

// The largest magnitude in a warp: without their signs, floats sort as integers. NaN wins.
// sass: expect REDUX.MAX|CREDUX.MAX on sm_80+
// sass: expect SHFL.BFLY >= 5 on sm_75
// sass: equals warp_abs_max_plain within 0 ulp
__device__ float warp_abs_max(float x) {
  unsigned bits = __float_as_uint(x) & 0x7fffffff;
#if __CUDA_ARCH__ >= 800
  bits = __reduce_max_sync(~0u, bits);
#else
  for (int step = 16; step; step /= 2) bits = max(bits, __shfl_xor_sync(~0u, bits, step));
#endif
  return __uint_as_float(bits);
}

__device__ unsigned keep_in_one_lane_plain(unsigned x) { return threadIdx.x % 32 ? 0 : x; }

// Picks one lane to act for the warp, as for issuing a TMA copy. In practice it is the first.
// sass: expect ELECT on sm_90+
// sass: expect S2R == 1 on sm_75-sm_89
// sass: equals keep_in_one_lane_plain
__device__ unsigned keep_in_one_lane(unsigned x) {
#if __CUDA_ARCH__ >= 900
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, %0, 0, p; }" : "+r"(x));
  return x;
#else
  return threadIdx.x % 32 == 0 ? x : 0;
#endif
}

__device__ unsigned read_half_warp_plain(unsigned x) { return lanes(x)[threadIdx.x & 16]; }

// A shuffle within each half. If the warp has diverged, a slow path first gathers the lanes.
// sass: expect BRA.DIV
// sass: expect WARPSYNC.COLLECTIVE on sm_90+
// sass: expect CALL(*shflsync*) on sm_75-sm_89
// sass: expect SHFL.IDX
// sass: equals read_half_warp_plain
__device__ unsigned read_half_warp(unsigned x) {
  return __shfl_sync(0xffffu << (threadIdx.x & 16), x, 0, 16);
}

__device__ unsigned add_active_lanes_plain(unsigned x) { return x + 32; }

// How many lanes are running. The answer is the same in all, so it goes to a uniform register.
// sass: expect VOTEU.ANY|VOTE.ANY == 1
// sass: expect VOTEU.ANY == 1 on sm_90
// sass: equals add_active_lanes_plain
__device__ unsigned add_active_lanes(unsigned x) { return x + __popc(__activemask()); }

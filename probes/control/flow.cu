// Branches and reconvergence, and the uniform datapath, which computes once for a whole warp.
// No PTX asks for the U opcodes: ptxas picks them for values that it can prove uniform.
// sass: arch sm_75+

// A short conditional is predicated, and needs no branch.
// sass: expect STG == 1
// sass: forbid BRA|BSSY
__global__ void branch_predicated(int* x) {
  if (x[threadIdx.x] < 0) x[threadIdx.x] = 0;
  __syncthreads();
}

// Lanes leave a loop at different times, so BSSY and BSYNC gather the warp again after it.
// sass: expect BRA in loop
// sass: expect BSSY outside loop
// sass: expect BSYNC after BSSY
__global__ void loop_divergent(int* roots, const int* parent) {
  int i = threadIdx.x;
  while (parent[i] != i) i = parent[i];
  roots[threadIdx.x] = i;
}

// Leaving two divergent loops at once takes a lane out of the inner reconvergence barrier.
// sass: expect BREAK
__global__ void loop_nested_exit(int* found, const int* next, const int* child) {
  int i = threadIdx.x;
  for (; i >= 0; i = next[i])
    for (int j = child[i]; j > 0; j = next[j])
      if (child[j] == 7) goto done;
done:
  found[threadIdx.x] = i;
}

// A trap: recursion cannot be inlined. Each level saves registers, and its reconvergence barrier,
// on a stack in local memory.
// Cure: write the recursion as a loop.
// sass: expect CALL >= 2
// sass: expect BMOV >= 2
// sass: expect @local
__global__ void call_recursive(int* depths, const int2* children) {
  struct Tree {
    static __device__ int depth(const int2* t, int i) {
      return i < 0 ? 0 : 1 + max(depth(t, t[i].x), depth(t, t[i].y));
    }
  };
  depths[threadIdx.x] = Tree::depth(children, threadIdx.x);
}

// A jump table, where each lane may go its own way. `which` must hold 0, 1 or 2.
// sass: expect BRX == 1
__global__ void jump_table(float* x, const int* which) {
  asm("{ cases: .branchtargets sine, root, done;\n"
      "  brx.idx %1, cases;\n"
      "  sine: sin.approx.f32 %0, %0; bra done;\n"
      "  root: sqrt.approx.f32 %0, %0;\n"
      "  done: }" : "+f"(x[threadIdx.x]) : "r"(which[threadIdx.x]));
}

// A jump table on a kernel argument, which the whole warp follows together.
// sass: expect BRXU == 1
__global__ void jump_table_uniform(float* x, int which) {
  asm("{ cases: .branchtargets sine, root, done;\n"
      "  brx.idx.uni %1, cases;\n"
      "  sine: sin.approx.f32 %0, %0; bra.uni done;\n"
      "  root: sqrt.approx.f32 %0, %0;\n"
      "  done: }" : "+f"(x[threadIdx.x]) : "r"(which));
}

// Stop the kernel on a bad value, without the call and the strings of assert.
// sass: expect BPT.TRAP == 1
// sass: forbid CALL
__global__ void trap_if_negative(int n) {
  if (n < 0) __trap();
}

// A trap: a forgotten printf is a real call, and passes its arguments through local memory.
// Cure: take it out, or stop on a bad value with `trap_if_negative`.
// sass: expect CALL.ABS == 1
// sass: expect LEPC on sm_90+
// sass: expect STL before CALL
__global__ void call_printf(int n) { printf("%d\n", n); }

// A trap: where ptxas cannot prove that the warp is together, a shuffle gets a second, slow path.
// Cure: give all lanes the same trip count, as `uniform_loop_counter` has.
// sass: expect ENDCOLLECTIVE on sm_90+
// sass: expect WARPSYNC.COLLECTIVE on sm_90+
// sass: expect CALL(*shflsync*) on sm_75-sm_89
__global__ void shuffle_in_divergent_loop(int* x, int rows) {
  int sum = 0;
  for (int i = threadIdx.x; i < 32 * rows; i += 32) sum += __shfl_xor_sync(~0u, x[i], 1);
  x[threadIdx.x] = sum;
}

// Time a stretch of code. CS2R reads the 64-bit clock, and S2R the thread's index.
// sass: expect CS2R(*, SR_CLOCKLO) == 2 on sm_75-sm_90
// sass: expect CS2R|CS2UR == 2 on sm_100+
// sass: expect S2R(*, SR_TID.X) == 1
__global__ void read_clock(long long* cycles) {
  long long start = clock64();
  __syncthreads();
  cycles[threadIdx.x] = clock64() - start;
}

// Arithmetic on the block index and kernel arguments takes none of a thread's registers.
// sass: expect S2UR(*, SR_CTAID.X) == 1
// sass: expect UIMAD == 1
// sass: expect ULDC on sm_75-sm_90
// sass: expect LDCU on sm_100+
__global__ void uniform_multiply_add(unsigned* x, unsigned stride, unsigned first) {
  x[threadIdx.x] ^= blockIdx.x * stride + first;
}

// Comparisons between kernel arguments go to uniform predicates.
// sass: expect UISETP
// sass: expect USEL == 1
// sass: forbid ISETP|SEL
__global__ void uniform_select(unsigned* x, unsigned a, unsigned b, unsigned c) {
  x[threadIdx.x] += (a < b) != (b < c) ? a : c;
}

// Logic on three uniform predicates, here a majority, stays uniform.
// sass: expect UPLOP3 on sm_75-sm_90
// sass: expect USEL
__global__ void uniform_predicate_logic(unsigned* x, unsigned a, unsigned b, unsigned c) {
  bool p = a < b, q = b < c, r = c < a + 5;
  x[threadIdx.x] += (p & q) | (q & r) | (p & r) ? a : c;
}

// Masks, byte shuffles and leading zeros have uniform forms too.
// sass: expect UBMSK == 1
// sass: expect UPRMT == 1
// sass: expect UFLO == 1
// sass: expect ULOP3
__global__ void uniform_bits(unsigned* x, unsigned a, unsigned b) {
  unsigned mask;
  asm("bmsk.clamp.b32 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
  x[threadIdx.x] += __clz(a) ^ __byte_perm(a, b, 0x5140) ^ mask;
}

// A loop that every lane runs equally often keeps its counter uniform, and needs no reconvergence.
// Before sm_90, ptxas leaves this one in an ordinary register.
// sass: expect UIADD3 in loop on sm_90+
// sass: expect USHF in loop on sm_90+
// sass: expect IADD3 in loop on sm_75-sm_89
// sass: forbid BSSY
__global__ void uniform_loop_counter(unsigned* x, unsigned key, int n) {
  unsigned v = x[threadIdx.x];
#pragma unroll 1
  for (int i = 0; i < n; ++i) v = v * v ^ key >> i;
  x[threadIdx.x] = v;
}

// From sm_90 a shared address holds the block's rank in its cluster, so even a fixed one is built
// at run time.
// sass: expect S2UR(*, SR_CgaCtaId) == 1 on sm_90+
// sass: expect UMOV on sm_90+
// sass: expect ULEA == 1 on sm_90+
// sass: forbid S2UR|ULEA on sm_75-sm_89
__global__ void uniform_shared_base(float* x) {
  __shared__ float first;
  if (threadIdx.x == 0) first = *x;
  __syncthreads();
  x[threadIdx.x] = first;
}

// A multiply by a power of two and an add are one uniform instruction.
// sass: expect ULEA == 1
__global__ void uniform_shift_add(unsigned* x, unsigned first) {
  x[threadIdx.x] ^= blockIdx.x * 16 + first;
}

// Sign extension from a run-time width has a uniform form.
// sass: expect USGXT == 1
__global__ void uniform_sign_extend(int* x, int value, int bits) {
  asm("szext.clamp.s32 %0, %0, %1;" : "+r"(value) : "r"(bits));
  x[threadIdx.x] ^= value;
}

// Only sm_120 has a uniform minimum. Elsewhere it is a comparison and a selection.
// sass: expect UVIMNMX == 1 on sm_120
// sass: expect USEL == 1 on sm_75-sm_100
__global__ void uniform_minimum(int* x, int a, int b) { x[threadIdx.x] ^= min(a, b); }

// A 64-bit offset, clamped once for the whole warp.
// sass: expect UIMNMX.S64 == 1 on sm_120
// sass: expect USEL == 2 on sm_75-sm_100
__global__ void uniform_minimum_s64(float* x, long long offset, long long last) {
  (x + min(offset, last))[threadIdx.x] = 0;
}

// Only sm_120 does float arithmetic on the uniform datapath. Elsewhere every lane repeats it.
// sass: expect UFFMA == 1 on sm_120
// sass: expect UFADD == 1 on sm_120
// sass: expect UFMUL == 1 on sm_120
// sass: expect FFMA == 1 on sm_75-sm_100
__global__ void uniform_float_arithmetic(float* x, float a, float b, float c) {
  x[threadIdx.x] *= fmaf(a, b, c) * (a + b);
}

// A choice between float arguments, uniform on sm_120.
// sass: expect UFSETP == 1 on sm_120
// sass: expect UFSEL == 1 on sm_120
// sass: expect FSETP == 1 on sm_75-sm_100
__global__ void uniform_float_select(float* x, float scale) {
  x[threadIdx.x] *= scale > 0 ? scale : 1;
}

// Rounding a float argument, to a whole float or to an integer, is uniform on sm_120.
// sass: expect UFRND == 1 on sm_120
// sass: expect UF2I == 1 on sm_120
// sass: expect FRND == 1 on sm_75-sm_100
__global__ void uniform_float_round(float* x, int* n, float a, float b) {
  x[threadIdx.x] *= rintf(a);
  n[threadIdx.x] += int(b);
}

// An integer argument to a float, to nearest, is uniform on sm_120.
// sass: expect UI2FP == 1 on sm_120
// sass: expect I2F|I2FP == 1 on sm_75-sm_100
__global__ void uniform_to_float(float* x, int n) { x[threadIdx.x] *= n; }

// Rounding an integer argument up to a float takes the general conversion, uniform on sm_120.
// sass: expect UI2F.RP == 1 on sm_120
// sass: expect I2F.RP == 1 on sm_75-sm_100
__global__ void uniform_to_float_up(float* x, int n) { x[threadIdx.x] *= __int2float_ru(n); }

// A float argument to FP16, rounding down, is uniform on sm_120.
// sass: expect UF2F.F16.F32.RM == 1 on sm_120
// sass: expect F2F.F16.F32.RM == 1 on sm_75-sm_100
__global__ void uniform_to_f16(unsigned short* x, float scale) {
  asm("{ .reg .f16 h; cvt.rm.f16.f32 h, %1; mul.f16 %0, %0, h; }"
      : "+h"(x[threadIdx.x]) : "f"(scale));
}

// ptxas unrolls a loop of unknown length in several sizes, and keeps a predicate for what is left.
// sass: expect UPLOP3 on sm_100+
// sass: expect IMAD >= 16 in loop
__global__ void uniform_unrolled_loop(unsigned* x, int n) {
  unsigned v = x[threadIdx.x];
  for (int i = 0; i < n; ++i) v = v * v + 1;
  x[threadIdx.x] = v;
}

// A trap: a thread has seven predicates, so more live conditions are saved in registers.
// Cure: keep fewer conditions alive at once, or test them again where they are used.
// sass: expect P2R
__global__ void predicates_saved(unsigned* x, int n) {
  unsigned v = x[threadIdx.x], flags = v;
#pragma unroll 1
  for (int step = 0; step < n; ++step)
    for (int i = 0; i < 10; ++i) v = v * v + (flags > i ? step : n);
  x[threadIdx.x] = v;
}

// A trap: a warp has seven uniform predicates, so more live conditions are saved in registers too.
// Cure: keep fewer conditions alive at once, or make them template arguments.
// sass: expect UP2UR on sm_100+
// sass: expect P2R|UP2UR
__global__ void uniform_predicates_saved(unsigned* x, int level, int n) {
  unsigned v = x[threadIdx.x];
#pragma unroll 1
  for (int step = 0; step < n; ++step)
    for (int i = 0; i < 10; ++i) v = v * v + (level > i ? step : n);
  x[threadIdx.x] = v;
}

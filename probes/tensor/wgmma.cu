// Hopper's warpgroup instructions, which exist on sm_90a alone: elsewhere use mma.sync or tcgen05.
// The m64n8 probes take 128 threads, A in fragment order, and B as two blocks of 8 rows of 16
// bytes. A descriptor holds two strides and an address, all in units of 16 bytes.
// sass: arch sm_90a

// An asynchronous FP16 product over four warps. N is 8 here, and can be up to 256.
// sass: expect HGMMA.64x8x16.F32.!BF16 == 1
// sass: expect WARPGROUP.ARRIVE before HGMMA
// sass: expect WARPGROUP.DEPBAR between HGMMA and STG
// sass: run products.py:wgmma_f16
__global__ void wgmma_m64n8_f16(float4* sums, const uint4* left, const uint4* right) {
  __shared__ __align__(128) uint4 tile[16];
  if (threadIdx.x < 16) tile[threadIdx.x] = right[threadIdx.x];
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  unsigned long long b = 8ull << 32 | 8 << 16 | __cvta_generic_to_shared(tile) / 16 % 16384;
  uint4 a = left[threadIdx.x];
  float4& c = sums[threadIdx.x];
  asm volatile("wgmma.fence.sync.aligned;\n"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, %8, 1, 1, 1, 0;\n"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b) : "memory");
}

// The only way to Hopper's FP8 tensor cores: mma.sync converts FP8 to FP16 there.
// sass: expect QGMMA.64x8x32.F32.E4M3.E4M3 == 1
// sass: forbid F2FP
// sass: run products.py:wgmma_e4m3
__global__ void wgmma_m64n8_e4m3(float4* sums, const uint4* left, const uint4* right) {
  __shared__ __align__(128) uint4 tile[16];
  if (threadIdx.x < 16) tile[threadIdx.x] = right[threadIdx.x];
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  unsigned long long b = 8ull << 32 | 8 << 16 | __cvta_generic_to_shared(tile) / 16 % 16384;
  uint4 a = left[threadIdx.x];
  float4& c = sums[threadIdx.x];
  asm volatile("wgmma.fence.sync.aligned;\n"
               "wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3"
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, %8, 1, 1, 1;\n"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b) : "memory");
}

// The int8 product. Unlike FP16, it cannot negate or transpose an operand.
// sass: expect IGMMA.64x8x32.S8.S8 == 1
// sass: run products.py:wgmma_s8
__global__ void wgmma_m64n8_s8(int4* sums, const uint4* left, const uint4* right) {
  __shared__ __align__(128) uint4 tile[16];
  if (threadIdx.x < 16) tile[threadIdx.x] = right[threadIdx.x];
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  unsigned long long b = 8ull << 32 | 8 << 16 | __cvta_generic_to_shared(tile) / 16 % 16384;
  uint4 a = left[threadIdx.x];
  int4& c = sums[threadIdx.x];
  asm volatile("wgmma.fence.sync.aligned;\n"
               "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8"
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, %8, 1;\n"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+r"(c.x), "+r"(c.y), "+r"(c.z), "+r"(c.w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b) : "memory");
}

// A main loop: A and B by descriptor, one product kept in flight, and no zeroing of the sums, since
// a predicate tells the first product to ignore them. Each of n > 0 steps moves 32 bytes along K.
// sass: expect HGMMA == 1 in main loop
// sass: every WARPGROUP.DEPBAR is WARPGROUP.DEPBAR.LE(gsb0, 0x1) in main loop
// sass: expect UPLOP3
__global__ void wgmma_main_loop(float4* sums, unsigned long long a, unsigned long long b, int n) {
  float4 c;
  bool add = false;
#pragma unroll 1
  do {
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %6, 0; wgmma.fence.sync.aligned;\n"
                 "  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
                 " {%0,%1,%2,%3}, %4, %5, add, 1, 1, 0, 0;\n"
                 "  wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1; }"
                 : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w) : "l"(a), "l"(b), "r"(+add));
    a += 2, b += 2, add = true;
  } while (--n);
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w));
  sums[threadIdx.x] = c;
}

// Move registers from a producer warpgroup to a consumer. ptxas drops setmaxnreg, with only an
// info line, unless it can tell how many registers the kernel starts with.
// sass: expect USETMAXREG.DEALLOC == 1
// sass: expect USETMAXREG.TRY_ALLOC == 1
__global__ void __maxnreg__(128) setmaxnreg_handover() {
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");  // of 256 threads
}

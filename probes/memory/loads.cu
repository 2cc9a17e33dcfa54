// Loads and stores: their width, their address space, and what they ask of the caches.
// sass: arch sm_75+

// A trap: a pointer whose address space the compiler cannot see gets the generic LD and ST.
// Cure: `copy_global_128`, which names the address space.
// sass: expect LD == 1
// sass: expect ST == 1
// sass: forbid LDG|STG
__device__ void copy_generic(float* to, const float* from) { *to = *from; }

// Promise that the pointers are global, and move 16 aligned bytes an instruction.
// sass: expect LDG.128 == 1
// sass: expect STG.128 == 1
// sass: forbid LD|ST
__device__ void copy_global_128(float4* to, const float4* from) {
  __builtin_assume(__isGlobal(to));
  __builtin_assume(__isGlobal(from));
  *to = *from;
}

// A trap: float3 is only aligned to 4 bytes, so it takes three loads. Pad it to float4.
// Cure: a float4, as in `copy_global_128`.
// sass: expect LDG == 3
// sass: forbid LDG.64|LDG.128
__device__ float3 load_float3(const float3* p) {
  __builtin_assume(__isGlobal(p));
  return *p;
}

// 32 aligned bytes in one load, from sm_100. Older archs take two.
// sass: expect LDG.256 == 1 on sm_100+
// sass: expect LDG.128 == 2 on sm_75-sm_90
__device__ void load_global_256(const double* p, double& x, double& y, double& z, double& w) {
#if __CUDA_ARCH__ >= 1000
  asm volatile("ld.global.v4.f64 {%0,%1,%2,%3}, [%4];"
               : "=d"(x), "=d"(y), "=d"(z), "=d"(w) : "l"(p) : "memory");
#else
  asm volatile("ld.global.v2.f64 {%0,%1}, [%4]; ld.global.v2.f64 {%2,%3}, [%4+16];"
               : "=d"(x), "=d"(y), "=d"(z), "=d"(w) : "l"(p) : "memory");
#endif
}

// Data that nothing writes during the kernel. A const __restrict__ kernel argument can do the same.
// sass: expect LDG.CONSTANT == 1
__device__ float load_read_only(const float* p) { return __ldg(p); }

// Data that is touched once: mark it to be evicted first.
// sass: expect LDG.EF == 1
// sass: expect STG.EF == 1
__device__ void copy_streaming(float* to, const float* from) { __stcs(to, __ldcs(from)); }

// Stream weights without filling L1, and have L2 fetch 128 bytes at a time.
// sass: expect LDG.NA.LTC128B.CONSTANT == 1
__device__ float load_no_allocate(const float* p) {
  float x;
  asm("ld.global.nc.L1::no_allocate.L2::128B.f32 %0, [%1];" : "=f"(x) : "l"(p));
  return x;
}

// A trap: volatile is coherent with the whole system. Within one GPU, ld.relaxed.gpu is enough.
// Cure: ld.relaxed.gpu, as in `spin_with_sleep`.
// sass: expect LDG.STRONG.SYS == 1
__device__ int load_volatile(const int* p) {
  int x;
  asm volatile("ld.volatile.global.s32 %0, [%1];" : "=r"(x) : "l"(p) : "memory");
  return x;
}

// Start bringing a line into L2, with no register to wait on.
// sass: expect CCTL.PF2 == 1
// sass: forbid LD|LDG
__device__ void prefetch_l2(const void* p) { asm volatile("prefetch.global.L2 [%0];" ::"l"(p)); }

// Shared memory, 16 bytes at a time. The addresses come from __cvta_generic_to_shared.
// sass: expect LDS.128 == 1
// sass: expect STS.128 == 1
__device__ void copy_shared_128(unsigned to, unsigned from) {
  asm volatile("{ .reg .b32 x, y, z, w;\n"
               "  ld.shared.v4.b32 {x,y,z,w}, [%1];\n"
               "  st.shared.v4.b32 [%0], {x,y,z,w}; }" ::"r"(to), "r"(from) : "memory");
}

// Index a __constant__ table. Best when a warp agrees on the index: distinct addresses take turns.
// sass: expect LDC == 1
// sass: forbid LD|LDG
__device__ float load_constant(const float* table, int i) {
  __builtin_assume(__isConstant(table));
  return table[i];
}

// Ask at run time which address space a generic pointer is in.
// sass: expect QSPC.S == 1
__device__ bool points_to_shared(const void* p) { return __isShared(p); }

// A trap: registers cannot be indexed, so an array with a run-time index lives in local memory.
// Cure: `index_by_select`.
// sass: expect STL
// sass: expect LDL after STL
// sass: limit stack >= 64
__device__ float index_local_array(const float* p, int i) {
  float a[16];
  for (int k = 0; k < 16; ++k) a[k] = __ldg(p + k);
  return a[i];
}

// The cure for a small array: choose among constant indices. A loop on k == i is not enough, since
// the compiler turns it back into a[i].
// sass: forbid @local
// sass: limit stack == 0
__device__ float index_by_select(const float* p, int i) {
  float a[4];
  for (int k = 0; k < 4; ++k) a[k] = __ldg(p + k);
  return i & 2 ? (i & 1 ? a[3] : a[2]) : (i & 1 ? a[1] : a[0]);
}

#if __CUDA_ARCH__ >= 800
// A load with an L2 policy from createpolicy. The policy travels in uniform registers, so one that
// was itself loaded has to be moved there first.
// sass: expect R2UR == 2 on sm_80+
__global__ void load_with_policy(float* x, const unsigned long long* policy) {
  asm volatile("ld.global.L2::cache_hint.f32 %0, [%1], %2;"
               : "=f"(x[threadIdx.x]) : "l"(x + threadIdx.x), "l"(*policy));
}
#endif

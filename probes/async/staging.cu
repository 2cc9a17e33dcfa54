// Staging tiles through shared memory: cp.async fills it without registers, and ldmatrix and
// stmatrix move between its rows and the fragments of mma.sync. Each kernel takes one warp.
// sass: arch sm_75+

// Global to shared memory, 16 bytes a thread, past L1 and the registers. sm_75 loads and stores.
// sass: expect LDGSTS.BYPASS.128 == 1 on sm_80+
// sass: expect LDGDEPBAR between LDGSTS and LDS on sm_80+
// sass: expect DEPBAR.LE(SB0, 0x0) between LDGSTS and LDS on sm_80+
// sass: forbid LDG|STS on sm_80+
// sass: expect STS.128 == 1 on sm_75
// sass: run staging.py:reverses
__global__ void cp_async_16(uint4* out, const uint4* in) {
  __shared__ uint4 tile[32];
#if __CUDA_ARCH__ >= 800
  unsigned to = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;"
               ::"r"(to), "l"(in + threadIdx.x) : "memory");
#else
  tile[threadIdx.x] = in[threadIdx.x];
#endif
  __syncthreads();
  out[threadIdx.x] = tile[31 - threadIdx.x];
}

// The ragged edge of a tile: a source size of 0 reads nothing and writes zeros, with no branch.
// Copies of 4 or 8 bytes cannot bypass L1.
// sass: expect LDGSTS.!BYPASS == 1 on sm_80+
// sass: forbid LDGSTS.BYPASS|STS|BRA on sm_80+
// sass: expect STS == 1 on sm_75
// sass: run staging.py:fills_with_zeros
__global__ void cp_async_zero_fill(int* out, const int* in, int n) {
  __shared__ int tile[32];
  int i = threadIdx.x;
#if __CUDA_ARCH__ >= 800
  unsigned to = __cvta_generic_to_shared(tile + i);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2; cp.async.wait_all;"
               ::"r"(to), "l"(in + i), "r"(i < n ? 4 : 0) : "memory");
#else
  tile[i] = i < n ? in[i] : 0;
#endif
  __syncthreads();
  out[i] = tile[31 - i];
}

// Double buffering: wait for all but the newest group, so that a copy is always in flight.
// sass: expect LDGSTS in loop on sm_80+
// sass: expect DEPBAR == 1 per LDGSTS in main loop on sm_80+
// sass: every DEPBAR is DEPBAR.LE(SB0, 0x1) in loop on sm_80+
// sass: expect LDG in loop on sm_75
// sass: run staging.py:sums_rows
__global__ void cp_async_double_buffer(int* sums, const int* in, int rows) {
  int i = threadIdx.x, sum = 0;
#if __CUDA_ARCH__ >= 800
  __shared__ int tile[2][32];
  for (int row = 0; row <= rows; ++row) {
    unsigned to = __cvta_generic_to_shared(&tile[row & 1][i]);
    if (row < rows)
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
                   ::"r"(to), "l"(in + 32 * row + i) : "memory");
    asm volatile("cp.async.commit_group; cp.async.wait_group 1;" ::: "memory");
    if (row > 0) sum += tile[~row & 1][i];
  }
#else
  for (int row = 0; row < rows; ++row) sum += in[32 * row + i];
#endif
  sums[i] = sum;
}

// Four 8x8 matrices of 16-bit values into fragments. Each lane gives the address of one row.
// sass: expect LDSM.16.M88.4 == 1
// sass: block 32
// sass: forbid LDSM[conflicts > 1]
// sass: forbid LDS
// sass: run staging.py:loads_fragments
__global__ void ldmatrix_x4(uint4* fragments, const uint4* rows) {
  __shared__ uint4 tile[32];
  tile[threadIdx.x] = rows[threadIdx.x];
  __syncwarp();
  uint4 f;
  unsigned row = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(f.x), "=r"(f.y), "=r"(f.z), "=r"(f.w) : "r"(row) : "memory");
  fragments[threadIdx.x] = f;
}

// The same load, transposing each matrix on the way: for a B operand that is stored row-major.
// sass: expect LDSM.16.MT88.4 == 1
// sass: block 32
// sass: forbid LDSM[conflicts > 1]
// sass: forbid LDS|MOVM|PRMT
// sass: run staging.py:loads_transposed_fragments
__global__ void ldmatrix_x4_transposed(uint4* fragments, const uint4* rows) {
  __shared__ uint4 tile[32];
  tile[threadIdx.x] = rows[threadIdx.x];
  __syncwarp();
  uint4 f;
  unsigned row = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(f.x), "=r"(f.y), "=r"(f.z), "=r"(f.w) : "r"(row) : "memory");
  fragments[threadIdx.x] = f;
}

// Fragments back into rows, for an epilogue. Before sm_90 each lane stores its own words.
// sass: expect STSM.16.M88.4 == 1 on sm_90+
// sass: block 32
// sass: forbid @shared[conflicts > 1]
// sass: forbid STS on sm_90+
// sass: expect STS == 4 on sm_75-sm_89
// sass: run staging.py:stores_fragments
__global__ void stmatrix_x4(uint4* rows, const uint4* fragments) {
  __shared__ uint4 tile[32];
  uint4 f = fragments[threadIdx.x];
#if __CUDA_ARCH__ >= 900
  unsigned row = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};"
               ::"r"(row), "r"(f.x), "r"(f.y), "r"(f.z), "r"(f.w) : "memory");
#else
  unsigned* word = &tile[0].x + threadIdx.x;
  word[0] = f.x, word[32] = f.y, word[64] = f.z, word[96] = f.w;
#endif
  __syncwarp();
  rows[threadIdx.x] = tile[threadIdx.x];
}

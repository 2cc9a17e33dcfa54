// The cure for operand-copies. An mma takes each operand in consecutive registers, and ldmatrix
// fills consecutive registers, so a change of order between them costs moves. n is at most 4.
// sass: arch sm_90

#if __CUDA_ARCH__ >= 800
// A trap: ldmatrix fetches the quarters of A across and the mma takes them down, so every step
// copies registers.
// sass: expect HMMA == 1 in loop
// sass: expect @move >= 3 in loop
__global__ void __launch_bounds__(32)
fragment_order_before(float4* sums, const uint4* left, const uint2* right, int n) {
  __shared__ uint4 tile[16][9];  // 16 rows of 64 halves, padded
  unsigned lane = threadIdx.x;
  for (int i = 0; i < 4; ++i) tile[4 * i + lane / 8][lane % 8] = left[32 * i + lane];
  __syncwarp();
  unsigned at = __cvta_generic_to_shared(&tile[lane / 16 * 8 + lane % 8][lane / 8 % 2]);
  uint2 b = right[lane];
  float4 c = {};
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    uint4 a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w) : "r"(at + 32 * k) : "memory");
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
                 : "r"(a.x), "r"(a.z), "r"(a.y), "r"(a.w), "r"(b.x), "r"(b.y));
  }
  sums[lane] = c;
}

// Choose the lanes' addresses so that ldmatrix returns the registers in the order that the mma
// takes them: for A, down and then across. The results are the same.
// sass: expect HMMA == 1 in loop
// sass: forbid @move in loop
// sass: equals fragment_order_before with problems.py:fragments
__global__ void __launch_bounds__(32)
fragment_order_after(float4* sums, const uint4* left, const uint2* right, int n) {
  __shared__ uint4 tile[16][9];  // 16 rows of 64 halves, padded
  unsigned lane = threadIdx.x;
  for (int i = 0; i < 4; ++i) tile[4 * i + lane / 8][lane % 8] = left[32 * i + lane];
  __syncwarp();
  unsigned at = __cvta_generic_to_shared(&tile[lane % 16][lane / 16]);
  uint2 b = right[lane];
  float4 c = {};
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    uint4 a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w) : "r"(at + 32 * k) : "memory");
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  }
  sums[lane] = c;
}
#endif

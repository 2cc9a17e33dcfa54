// FP8 mma.sync, for one warp, on operands in fragment order. Before sm_89, convert to FP16.
// sass: arch sm_89+

// A trap: native on sm_89 and sm_120, but sm_90 and sm_100 convert to FP16 and multiply that.
// Their FP8 tensor cores are reached by wgmma and tcgen05.
// Cure: `wgmma_m64n8_e4m3` on sm_90a, and `tcgen05_mma_f8` on sm_100a.
// sass: expect QMMA.16832.F32.E4M3.E4M3 == 1 on sm_89, sm_120
// sass: expect HMMA.16816.F32[fed by F2FP.F16.E4M3] == 2 on sm_90, sm_100
// sass: expect F2FP.F16.E4M3 on sm_90, sm_100
// sass: forbid QMMA on sm_90, sm_100
// sass: run products.py:mma_e4m3
__global__ void mma_e4m3_m16n8k32(float4* sums, const uint4* left, const uint2* right) {
  uint4 a = left[threadIdx.x];
  uint2 b = right[threadIdx.x];
  float4& c = sums[threadIdx.x];
  asm volatile("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

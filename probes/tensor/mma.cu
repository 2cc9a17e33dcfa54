// Floating-point mma.sync. Each kernel takes one warp, and operands already in fragment order.
// sm_75 has only FP16, as m16n8k8: issue it twice for one m16n8k16.
// sass: arch sm_80+

// FP16 products summed in FP32. On sm_90 this stops at two thirds of the peak: wgmma reaches it.
// sass: expect HMMA.16816.F32.!BF16 == 1
// sass: run products.py:mma_f16
__global__ void mma_f16_m16n8k16(float4* sums, const uint4* left, const uint2* right) {
  uint4 a = left[threadIdx.x];
  uint2 b = right[threadIdx.x];
  float4& c = sums[threadIdx.x];
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

// BF16 products: the shape and fragments of FP16, with the range of FP32.
// sass: expect HMMA.16816.F32.BF16 == 1
// sass: run products.py:mma_bf16
__global__ void mma_bf16_m16n8k16(float4* sums, const uint4* left, const uint2* right) {
  uint4 a = left[threadIdx.x];
  uint2 b = right[threadIdx.x];
  float4& c = sums[threadIdx.x];
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

// TF32 products take FP32 bits and do not round them. To round, use cvt.rna.tf32.f32 first.
// sass: expect HMMA.1688.F32.TF32 == 1
// sass: run products.py:mma_tf32
__global__ void mma_tf32_m16n8k8(float4* sums, const uint4* left, const uint2* right) {
  uint4 a = left[threadIdx.x];
  uint2 b = right[threadIdx.x];
  float4& c = sums[threadIdx.x];
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w)
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

// FP64 products, in the one shape that every arch from sm_80 has.
// sass: expect DMMA == 1
// sass: forbid DFMA
// sass: run products.py:mma_f64
__global__ void mma_f64_m8n8k4(double2* sums, const double* left, const double* right) {
  double2& c = sums[threadIdx.x];
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+d"(c.x), "+d"(c.y) : "d"(left[threadIdx.x]), "d"(right[threadIdx.x]));
}

// A trap: Volta's m8n8k4 shape still compiles, but to a routine of shuffles and scalar FMAs.
// Cure: `mma_f16_m16n8k16`, whose fragments are laid out differently.
// sass: forbid HMMA
// sass: expect SHFL
// sass: expect FFMA >= 32
__global__ void mma_f16_volta_shape(float4* sums, const uint2* left, const uint2* right) {
  uint2 a = left[threadIdx.x], b = right[threadIdx.x];
  float4 &c = sums[2 * threadIdx.x], &d = sums[2 * threadIdx.x + 1];
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32"
               " {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, {%10,%11}, {%0,%1,%2,%3,%4,%5,%6,%7};"
               : "+f"(c.x), "+f"(c.y), "+f"(c.z), "+f"(c.w),
                 "+f"(d.x), "+f"(d.y), "+f"(d.z), "+f"(d.w)
               : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y));
}

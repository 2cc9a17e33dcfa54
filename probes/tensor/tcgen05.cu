// The tensor cores of sm_100a, which accumulate in tensor memory. `sums` is an address there, from
// tcgen05.alloc; `a` and `b` describe tiles in shared memory; `shape` is an instruction descriptor.
// sm_120 has none of this: use mma.sync there, and wgmma on sm_90a.
// sass: arch sm_100a

// One thread starts a whole FP16 or BF16 product.
// sass: expect UTCHMMA == 1
__device__ void tcgen05_mma_f16(unsigned sums, unsigned long long a, unsigned long long b,
                                unsigned shape) {
  asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, 1;"
               ::"r"(sums), "l"(a), "l"(b), "r"(shape) : "memory");
}

// The same for FP8, FP6 and FP4: the descriptor says which.
// sass: expect UTCQMMA == 1
__device__ void tcgen05_mma_f8(unsigned sums, unsigned long long a, unsigned long long b,
                               unsigned shape) {
  asm volatile("tcgen05.mma.cta_group::1.kind::f8f6f4 [%0], %1, %2, %3, 1;"
               ::"r"(sums), "l"(a), "l"(b), "r"(shape) : "memory");
}

// The same for int8.
// sass: expect UTCIMMA == 1
__device__ void tcgen05_mma_s8(unsigned sums, unsigned long long a, unsigned long long b,
                               unsigned shape) {
  asm volatile("tcgen05.mma.cta_group::1.kind::i8 [%0], %1, %2, %3, 1;"
               ::"r"(sums), "l"(a), "l"(b), "r"(shape) : "memory");
}

// An FP4 product with a scale for each block of 32 values. The scales are in tensor memory.
// sass: expect UTCOMMA == 1
__device__ void tcgen05_mma_mxf4(unsigned sums, unsigned long long a, unsigned long long b,
                                 unsigned shape, unsigned a_scales, unsigned b_scales) {
  asm volatile("tcgen05.mma.cta_group::1.kind::mxf4.block_scale.scale_vec::2X"
               " [%0], %1, %2, %3, [%4], [%5], 1;"
               ::"r"(sums), "l"(a), "l"(b), "r"(shape), "r"(a_scales), "r"(b_scales) : "memory");
}

// Copy a tile from shared memory to tensor memory, once for each of four warps, as scales need.
// sass: expect UTCCP == 1
__device__ void tcgen05_copy(unsigned to, unsigned long long tile) {
  asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;" ::"r"(to), "l"(tile) : "memory");
}

// One warp takes 32 columns of tensor memory, promises to take no more, and gives them back.
// sass: expect UTCATOMSWS.FIND_AND_SET
// sass: expect UVIRTCOUNT.DEALLOC == 1
// sass: expect UTCATOMSWS.AND == 1
__global__ void tcgen05_allocate() {
  __shared__ unsigned sums;
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;\n"
               "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"
               ::"r"(unsigned(__cvta_generic_to_shared(&sums))) : "memory");
  __syncwarp();
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(sums) : "memory");
}

// Have an mbarrier signalled when this thread's earlier products are done.
// sass: expect UTCBAR == 1
__device__ void tcgen05_commit(unsigned barrier) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
               ::"r"(barrier) : "memory");
}

// A warp reads accumulators, a row for each lane, and writes them back scaled, as softmax needs.
// sass: expect LDTM == 1
// sass: expect STTM == 1
__device__ void tcgen05_rescale(unsigned sums, float scale) {
  float x;
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
               : "=f"(x) : "r"(sums) : "memory");
  asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1}; tcgen05.wait::st.sync.aligned;"
               ::"r"(sums), "f"(x * scale) : "memory");
}

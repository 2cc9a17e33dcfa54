// The cure for constant-divergent. Constant memory serves a warp one address at a time.
// sass: arch sm_90

__constant__ float constant_table[256] = {1, 2, 3, 4};

// A trap: each lane has its own index, so one load from __constant__ memory takes up to 32 turns.
// sass: expect LDC(*, c[0x3]*) == 1
__global__ void __launch_bounds__(128) table_in_global_before(float* y, const unsigned char* code) {
  y[threadIdx.x] = constant_table[code[threadIdx.x]];
}

// Keep a table that lanes index differently in global memory, and read it through the read-only
// cache with __ldg. The results are the same, as long as no kernel that runs meanwhile writes it.
// sass: expect LDG.CONSTANT
// sass: forbid LDC(*, c[0x3]*)
// sass: equals table_in_global_before with problems.py:a_table
__global__ void __launch_bounds__(128)
table_in_global_after(float* y, const unsigned char* code, const float* table) {
  y[threadIdx.x] = __ldg(table + code[threadIdx.x]);
}

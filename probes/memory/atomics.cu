// Atomics. Which ones the hardware has depends on the type and the address space; ptxas turns the
// others into compare-and-swap loops without a word. RED is spelled REDG from sm_90.
// sass: arch sm_75+

// Leave the result unused, and the atomic becomes a reduction that the thread does not wait for.
// On global memory it flushes subnormal floats to zero, whatever the flags.
// sass: expect RED.ADD.F32.FTZ == 1 on sm_75-sm_89
// sass: expect REDG.ADD.F32.FTZ == 1 on sm_90+
// sass: forbid ATOM*
// sass: run atomics.py:sums_floats
__global__ void reduce_add_f32(float* sum, const float* x) { atomicAdd(sum, x[threadIdx.x]); }

// Use the result, as when claiming a slot in a queue, and it is a round trip to L2.
// sass: expect ATOMG.ADD == 1
// sass: forbid RED|REDG
// sass: run atomics.py:claims_slots
__global__ void atomic_claim_slot(int* slots, int* counts, const int* bins) {
  slots[threadIdx.x] = atomicAdd(counts + bins[threadIdx.x], 1);
}

// An atomic on a generic address, for code that takes either shared or global memory.
// sass: expect ATOM.EXCH == 1
// sass: forbid ATOMG|ATOMS
__global__ void atomic_exchange_generic(int* old, int* global, bool use_shared) {
  __shared__ int shared;
  if (threadIdx.x == 0) shared = 0;
  __syncthreads();
  old[threadIdx.x] = atomicExch(use_shared ? &shared : global, threadIdx.x);
}

// 32-bit integer atomics on shared memory are native.
// sass: expect ATOMS.ADD == 1
// sass: forbid ATOMS.CAS*
// sass: run atomics.py:sums_bins_i32
__global__ void atomic_shared_add_i32(int* sums, const int* x) {
  __shared__ int bins[32];
  if (threadIdx.x < 32) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(bins + threadIdx.x % 32, x[threadIdx.x]);
  __syncthreads();
  if (threadIdx.x < 32) sums[threadIdx.x] = bins[threadIdx.x];
}

// A trap: a float add on shared memory is one PTX instruction, and a compare-and-swap loop in SASS.
// Cure: add in fixed point with `atomic_shared_add_i32`, or in global memory with `reduce_add_f32`.
// sass: expect ATOMS.CAST.SPIN in loop
// sass: forbid ATOMS.ADD
// sass: run atomics.py:sums_bins_f32
__global__ void atomic_shared_add_f32(float* sums, const float* x) {
  __shared__ float bins[32];
  if (threadIdx.x < 32) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(bins + threadIdx.x % 32, x[threadIdx.x]);
  __syncthreads();
  if (threadIdx.x < 32) sums[threadIdx.x] = bins[threadIdx.x];
}

// Add two halves at once. Prefer it to the scalar form, even if one half has to be zero.
// sass: expect RED.ADD.F16x2|REDG.ADD.F16x2 == 1
// sass: forbid ATOM*
// sass: run atomics.py:sums_half_pairs
__global__ void reduce_add_f16x2(unsigned* sum, const unsigned* x) {
  asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(sum), "r"(x[threadIdx.x]) : "memory");
}

// A trap: adding a single half is a compare-and-swap loop on the word that holds it.
// Cure: `reduce_add_f16x2`.
// sass: expect ATOM*.CAS in loop
// sass: forbid RED|REDG
// sass: run atomics.py:sums_halves
__global__ void reduce_add_f16(unsigned short* sum, const unsigned short* x) {
  asm volatile("red.global.add.noftz.f16 [%0], %1;" ::"l"(sum), "h"(x[threadIdx.x]) : "memory");
}

// Four float additions in one instruction from sm_90, each atomic by itself. Older archs take four.
// sass: expect REDG.ADD.F32x4 == 1 on sm_90+
// sass: expect RED.ADD.F32 == 4 on sm_75-sm_89
// sass: run atomics.py:sums_float_quads
__global__ void reduce_add_f32x4(float4* sum, const float4* x) {
  float4 v = x[threadIdx.x];
#if __CUDA_ARCH__ >= 900
  atomicAdd(sum, v);
#else
  atomicAdd(&sum->x, v.x), atomicAdd(&sum->y, v.y);
  atomicAdd(&sum->z, v.z), atomicAdd(&sum->w, v.w);
#endif
}

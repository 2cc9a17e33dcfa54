// Cures for narrow-access: neighbouring accesses of a thread that one wide access would do.
// sass: arch sm_90

// A trap: a float pointer promises only 4-byte alignment, so four neighbours take four loads.
// sass: expect LDG == 4
// sass: forbid LDG.64|LDG.128
__global__ void __launch_bounds__(128) wide_load_before(float* sums, const float* x) {
  const float* v = x + 4 * threadIdx.x;
  sums[threadIdx.x] = v[0] + v[1] + v[2] + v[3];
}

// Load the neighbours as one aligned struct or vector, with your own type of element. The results
// are the same, but the address must be a multiple of the struct's size, or the kernel faults. For
// half2 or bfloat162, load words and reinterpret them.
// sass: expect LDG == 1
// sass: every LDG is LDG.128
// sass: proves wide_load_before with problems.py:two_buffers
__global__ void __launch_bounds__(128) wide_load_after(float* sums, const float* x) {
  struct alignas(16) Pack { float v[4]; };
  Pack pack = reinterpret_cast<const Pack*>(x)[threadIdx.x];
  float sum = pack.v[0];
  for (int i = 1; i < 4; ++i) sum += pack.v[i];
  sums[threadIdx.x] = sum;
}

// A trap: four neighbours take four stores, each of which touches all of the warp's sectors.
// sass: expect STG == 4
// sass: forbid STG.64|STG.128
__global__ void __launch_bounds__(128) wide_store_before(float* y, const float* x) {
  float first = x[threadIdx.x];
  for (int i = 0; i < 4; ++i) y[4 * threadIdx.x + i] = first + i;
}

// Fill an aligned struct or vector, with your own type of element, and store it whole. The results
// are the same, but the address must be a multiple of the struct's size, or the kernel faults.
// sass: expect STG == 1
// sass: every STG is STG.128
// sass: proves wide_store_before with problems.py:two_buffers
__global__ void __launch_bounds__(128) wide_store_after(float* y, const float* x) {
  struct alignas(16) Pack { float v[4]; } pack;
  float first = x[threadIdx.x];
  for (int i = 0; i < 4; ++i) pack.v[i] = first + i;
  reinterpret_cast<Pack*>(y)[threadIdx.x] = pack;
}

// Cures for serial-loads: loads that wait behind stores which might alias them.
// sass: arch sm_90

// A trap: y might overlap x, so each load waits for the store before it, and that for its own load.
// sass: expect LDG == 3 after STG
__global__ void __launch_bounds__(128) restrict_pointers_before(float* y, const float* x) {
#pragma unroll
  for (int i = 0; i < 4; ++i) y[i * 128 + threadIdx.x] = 2 * x[i * 128 + threadIdx.x];
}

// Mark the pointers __restrict__, so that all the loads start together. The results are the same
// only if the buffers do not overlap.
// sass: expect LDG == 4 before STG
// sass: forbid LDG after STG
// sass: proves restrict_pointers_before with problems.py:two_buffers
__global__ void __launch_bounds__(128)
restrict_pointers_after(float* __restrict__ y, const float* __restrict__ x) {
#pragma unroll
  for (int i = 0; i < 4; ++i) y[i * 128 + threadIdx.x] = 2 * x[i * 128 + threadIdx.x];
}

// A trap: the pitch might be 0, so each load waits for the store before it, in spite of __restrict__.
// sass: expect LDG == 3 after STG
__global__ void __launch_bounds__(128) load_first_before(float* __restrict__ x, int pitch) {
#pragma unroll
  for (int i = 0; i < 4; ++i) x[i * pitch + threadIdx.x] *= 2;
}

// Load everything into registers before the first store, so that all the loads start together. The
// results are the same only if no load needs what one of those stores writes.
// sass: expect LDG == 4 before STG
// sass: forbid LDG after STG
// sass: proves load_first_before with problems.py:pitched
__global__ void __launch_bounds__(128) load_first_after(float* x, int pitch) {
  float v[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) v[i] = x[i * pitch + threadIdx.x];
#pragma unroll
  for (int i = 0; i < 4; ++i) x[i * pitch + threadIdx.x] = 2 * v[i];
}

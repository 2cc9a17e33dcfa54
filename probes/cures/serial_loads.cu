// The cure for serial-loads: loads that wait behind stores which might alias them.
// sass: arch sm_90

// A trap: y might overlap x, so each load waits for the store before it, and that for its own load.
// sass: expect LDG == 3 after STG
__global__ void __launch_bounds__(128) restrict_pointers_before(float* y, const float* x) {
#pragma unroll
  for (int i = 0; i < 4; ++i) y[i * 128 + threadIdx.x] = 2 * x[i * 128 + threadIdx.x];
}

// Mark the pointers __restrict__, so that all the loads start together. The buffers must not
// overlap; if they can, load everything into registers before the first store.
// sass: expect LDG == 4 before STG
// sass: forbid LDG after STG
__global__ void __launch_bounds__(128)
restrict_pointers_after(float* __restrict__ y, const float* __restrict__ x) {
#pragma unroll
  for (int i = 0; i < 4; ++i) y[i * 128 + threadIdx.x] = 2 * x[i * 128 + threadIdx.x];
}

// The cure for load-before-wait. With programmatic dependent launch, a kernel starts while the one
// before it still runs, and may read that one's results only after the wait (ACQBULK).
// sass: arch sm_90

#if __CUDA_ARCH__ >= 900
// A trap: x is read before the wait, when the previous kernel may not have written it yet.
// sass: expect LDG == 1 before ACQBULK
__global__ void __launch_bounds__(128) load_after_wait_before(float* y, const float* x) {
  float v = x[threadIdx.x];
  cudaGridDependencySynchronize();
  y[threadIdx.x] = 2 * v;
}

// Read what the previous kernel wrote only after the wait, and without __restrict__ or __ldg, which
// let the compiler move the load above it.
// sass: forbid LDG before ACQBULK
// sass: expect LDG == 1 after ACQBULK
__global__ void __launch_bounds__(128) load_after_wait_after(float* y, const float* x) {
  cudaGridDependencySynchronize();
  y[threadIdx.x] = 2 * x[threadIdx.x];
}
#endif

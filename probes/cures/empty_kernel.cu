// The cure for empty-kernel: a guard that leaves only a trap or an exit on the arch that is built.
// sass: arch sm_90

// A trap: this macro is set for sm_90a alone, so a build for sm_90 keeps only the trap.
// sass: expect BPT.TRAP == 1
// sass: forbid STG
__global__ void __launch_bounds__(128) matching_guard_before(float* x) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
  x[threadIdx.x] *= 2;
#else
  __trap();
#endif
}

// Guard the body with the oldest arch that it needs. If it does need the features of one arch, such
// as wgmma, keep the guard and build for that form: -gencode arch=compute_90a,code=sm_90a.
// sass: expect STG == 1
// sass: forbid BPT
__global__ void __launch_bounds__(128) matching_guard_after(float* x) {
#if __CUDA_ARCH__ >= 700
  x[threadIdx.x] *= 2;
#else
  __trap();
#endif
}

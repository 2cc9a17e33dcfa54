// The cure for compiler-remark: ptxas drops or serialises something, and says so in an info line.
// sass: arch sm_90a, sm_100a, sm_120a

#if defined(__CUDA_ARCH_SPECIFIC__) || defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
// A trap: ptxas cannot tell how many registers this kernel starts with, so it drops setmaxnreg.
// sass: forbid USETMAXREG
__global__ void __launch_bounds__(384) honoured_setmaxnreg_before(float* x) {
  int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (warpgroup == 0) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  x[threadIdx.x] *= 2;
}

// Give __launch_bounds__ its second argument, or use __maxnreg__, to fix the registers that each
// thread starts with. The new counts must fit the block's total, here 384 times 168, or it hangs.
// sass: forbid WARPSYNC
// sass: expect USETMAXREG.DEALLOC == 1
// sass: expect USETMAXREG.TRY_ALLOC == 1
// sass: limit registers == 168
__global__ void __launch_bounds__(384, 1) honoured_setmaxnreg_after(float* x) {
  int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (warpgroup == 0) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  x[threadIdx.x] *= 2;
}
#endif

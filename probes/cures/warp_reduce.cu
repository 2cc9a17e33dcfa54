// Cures for warp-reduce: a tree of five shuffles where the arch has one instruction.
// sass: arch sm_90, sm_100a

// A trap: each of the five shuffles waits for the one before it.
// sass: expect SHFL.BFLY >= 5
// sass: forbid REDUX|CREDUX
__device__ int reduce_integers_before(int v) {
  for (int d = 16; d; d /= 2) v = max(v, __shfl_xor_sync(~0u, v, d));
  return v;
}

#if __CUDA_ARCH__ >= 800
// Call the warp's own reduction, which is one instruction from sm_80. Every lane gets the result
// that lane 0 had. Keep the shuffles under #if __CUDA_ARCH__ < 800 if you build for older archs.
// sass: expect REDUX.MAX|CREDUX.MAX
// sass: forbid SHFL
// sass: equals reduce_integers_before
// sass: proves reduce_integers_before
__device__ int reduce_integers_after(int v) { return __reduce_max_sync(~0u, v); }
#endif

// A trap: sm_100a can find the largest of a warp's floats in one step, but ptxas keeps the shuffles.
// sass: expect SHFL.BFLY >= 5
// sass: forbid REDUX|CREDUX
__device__ float reduce_floats_before(float v) {
  for (int d = 16; d; d /= 2) v = fmaxf(v, __shfl_xor_sync(~0u, v, d));
  return v;
}

#if __CUDA_ARCH_FAMILY_SPECIFIC__ / 100 == 10
// Write redux.sync in inline PTX, which only sm_100a and its family have for floats. The results are
// the same, but it does not flush denormals under -use_fast_math.
// sass: expect CREDUX.MAX.F32 on sm_100a
// sass: forbid SHFL on sm_100a
// sass: equals reduce_floats_before on sm_100a
__device__ float reduce_floats_after(float v) {
  asm volatile("redux.sync.max.f32 %0, %0, 0xffffffff;" : "+f"(v));
  return v;
}
#endif

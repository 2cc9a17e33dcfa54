// Every directive that the first release read. Never edit it.
// sass: arch sm_80-sm_90
// sass: flags -DLIMIT=127
#include <cuda_fp16.h>

__device__ int nearest(float x) { return min(__float2int_rn(x), LIMIT); }

// sass: expect F2I == 1
// sass: forbid F2IP|@local on sm_86+
// sass: limit instructions <= 8 cuda 12.0+
// sass: equals nearest
// sass: faster nearest >= 0.5 on sm_90
__device__ int clamped(float x) { return min(LIMIT, __float2int_rn(x)); }

// sass: equals ops.py:twice within 1 ulp
__device__ float twice(float x) { return x + x; }

// sass: forbid STG before LDG
// sass: expect EXIT outside loop
template <class T> __global__ void scale(T* x) { x[threadIdx.x] *= T(SCALE) + TILE; }
template __global__ void scale(float*);
template __global__ void scale(double*);
template __global__ void scale(int*);

// sass: forbid BAR between LDG and EXIT
// sass: run ops.py:total
__global__ void total(const __half* x, float* sum) { atomicAdd(sum, __half2float(x[threadIdx.x]) * SCALE); }

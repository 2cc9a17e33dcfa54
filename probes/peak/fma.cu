// Peak rates of the FMA pipes: independent chains of x = x * a + b, all in registers.
// sass: arch sm_75+

#include "stopwatch.cuh"

// A trip is long, because the loop's own three instructions take issue slots from FFMA.
constexpr int THREADS = 1024, CHAINS = 8, STEPS = 128;

struct Half2 {
  unsigned bits;
};

__device__ inline Half2 fma(Half2 x, Half2 a, Half2 b) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x.bits) : "r"(a.bits), "r"(b.bits));
  return x;
}

// Every block works on the same operands, and writes a result of its own.
// Keep blockDim.x: with THREADS, ptxas stops alternating Hopper's two FP16 pipes and loses 13%.
template <class T>
__device__ void chains(const T* start, T a, const T* addend, T* out, Stamp* stamps, int trips) {
  T x[CHAINS], b = addend[threadIdx.x];
#pragma unroll
  for (int c = 0; c < CHAINS; ++c) x[c] = start[c * blockDim.x + threadIdx.x];

  Stopwatch watch;
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int i = 0; i < STEPS * CHAINS; ++i) x[i % CHAINS] = fma(x[i % CHAINS], a, b);
  }
  watch.stop(stamps);

#pragma unroll
  for (int c = 0; c < CHAINS; ++c) out[(blockIdx.x * CHAINS + c) * blockDim.x + threadIdx.x] = x[c];
}

// The factor is uniform here. With three register operands DFMA loses a cycle whenever the
// scheduler changes warps, and an H100 stops at 92%.
// sass: expect DFMA == 1024 in main loop
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:fma_fp64
__global__ void __launch_bounds__(THREADS)
    fma_fp64(const double* start, double factor, const double* addend, double* out, Stamp* stamps,
             int trips) {
  chains(start, factor, addend, out, stamps, trips);
}

// sass: expect FFMA == 1024 in main loop
// sass: limit instructions <= 1.01 per FFMA in main loop
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:fma_fp32
__global__ void __launch_bounds__(THREADS)
    fma_fp32(const float* start, const float* factor, const float* addend, float* out,
             Stamp* stamps, int trips) {
  chains(start, factor[threadIdx.x], addend, out, stamps, trips);
}

// sass: expect HFMA2 == 1024 in main loop
// sass: limit instructions <= 1.01 per HFMA2 in main loop
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:fma_fp16
__global__ void __launch_bounds__(THREADS)
    fma_fp16(const Half2* start, const Half2* factor, const Half2* addend, Half2* out,
             Stamp* stamps, int trips) {
  chains(start, factor[threadIdx.x], addend, out, stamps, trips);
}

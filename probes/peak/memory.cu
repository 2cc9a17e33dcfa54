// Peak bandwidth of device memory: one pass of reads over a buffer many times the size of L2.
// sass: arch sm_75+

#include "stopwatch.cuh"

constexpr int THREADS = 256, LOADS = 8;

// Each warp sums what it read, so that no load can be dropped and the host can check them all.
// sass: expect LDG.128 == 8 in main loop
// sass: every LDG is LDG.128[sectors == 16]
// sass: forbid ST* in loop
// sass: forbid @local
// sass: run peak.py:memory_read
__global__ void __launch_bounds__(THREADS)
    memory_read(const uint4* __restrict__ data, unsigned* sums, Stamp* stamps, int trips) {
  const uint4* next = data + blockIdx.x * THREADS * LOADS + threadIdx.x;
  unsigned sum = 0;

  Stopwatch watch;
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip, next += gridDim.x * THREADS * LOADS) {
    uint4 words[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; ++i) words[i] = next[i * THREADS];
#pragma unroll
    for (int i = 0; i < LOADS; ++i) sum += words[i].x + words[i].y + words[i].z + words[i].w;
  }
  watch.stop(stamps);

#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) sums[(blockIdx.x * THREADS + threadIdx.x) / 32] = sum;
}

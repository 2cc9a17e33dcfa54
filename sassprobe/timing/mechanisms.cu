// Each kernel exercises one mechanism of the memory system. experiments.py launches them.

#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

__device__ unsigned mixed(unsigned v) {
  v = (v ^ v >> 16) * 0x7feb352d, v = (v ^ v >> 15) * 0x846ca68b;
  return v ^ v >> 16;
}

// Runs of 2^run lanes have neighbouring elements. The runs are `stride` apart, or at random if it is 0.
template <class Visit> __device__ void sweep(unsigned mask, unsigned run, unsigned stride, int trips, Visit visit) {
  unsigned threads = gridDim.x * blockDim.x, lane = THREAD & (1 << run) - 1;
#pragma unroll 4
  for (int trip = 0; trip < trips; trip++) {
    unsigned n = (THREAD + trip * threads) >> run;
    visit(((stride ? n * stride : mixed(n) << run) + lane) & mask);
  }
}
#define SWEEP(name, T, body)                                                      \
  KERNEL name(T* p, unsigned mask, unsigned run, unsigned stride, int trips) {    \
    float sum = 0;                                                                \
    sweep(mask, run, stride, trips, [&](unsigned i) { body; });                   \
    if (sum == 12345) *(float*)p = sum;                                           \
  }
SWEEP(loads, float, sum += __ldcg(p + i))
SWEEP(cached_loads, float, sum += __ldca(p + i))
SWEEP(wide_loads, float4, float4 v = __ldcg(p + i); sum += v.x + v.y + v.z + v.w)
SWEEP(stores, float, p[i] = trips)
SWEEP(wide_stores, float4, __stcg(p + i, make_float4(trips, 1, 2, 3)))
SWEEP(copies, float4, __stcg(p + i + mask + 1, __ldg(p + i)))
SWEEP(float_atomics, float, atomicAdd(p + i, 1.0f))
SWEEP(integer_atomics, unsigned, atomicAdd(p + i, i))

// The buffer holds zeros, so each load waits for the one before it.
KERNEL chain(unsigned* p, unsigned mask, unsigned stride, int trips) {
  unsigned at = THREAD;
#pragma unroll 1
  for (int trip = 0; trip < trips; trip++) at += __ldca(p + (at & mask)) + stride;
  if (at == ~0u) *p = at;
}
KERNEL nothing() {}

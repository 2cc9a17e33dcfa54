// What cold_launches.py runs before each launch that it times.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

static __device__ unsigned mixed(unsigned v) {
  v = (v ^ v >> 16) * 0x7feb352d, v = (v ^ v >> 15) * 0x846ca68b;
  return v ^ v >> 16;
}

// Leaves L2 full of clean lines of another buffer, which holds zeros.
extern "C" __global__ void sassprobe_evict(uint4* p) {
  if (__ldcg(p + THREAD).x == 1) p->y = 1;
}

// `kind` is the first letter of the element's type.
extern "C" __global__ void sassprobe_draw(void* p, unsigned count, int kind, int bytes, double low,
                                          double width, unsigned seed) {
  if (THREAD >= count) return;
  double v = low + width * (mixed(mixed(THREAD) + seed) / 4294967296.0);
  long long whole = floor(v);
  if (kind == 'b' && bytes == 2) ((__nv_bfloat16*)p)[THREAD] = float(v);
  else if (kind == 'f' && bytes == 2) ((half*)p)[THREAD] = float(v);
  else if (kind == 'f' && bytes == 4) ((float*)p)[THREAD] = v;
  else if (kind == 'f') ((double*)p)[THREAD] = v;
  else if (bytes == 1) ((char*)p)[THREAD] = whole;
  else if (bytes == 2) ((short*)p)[THREAD] = whole;
  else if (bytes == 4) ((int*)p)[THREAD] = whole;
  else ((long long*)p)[THREAD] = whole;
}

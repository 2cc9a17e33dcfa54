// The toolkit's headers convert in C++ on the host, and by F2FP from sm_100a on.
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#include <string.h>

#ifdef __CUDACC__
#define BOTH __host__ __device__
#else
#define BOTH
#endif

constexpr int RESULTS = 14;

template <class Pair> BOTH unsigned bits(Pair pair) { return pair.x | unsigned(pair.y) << 16; }

BOTH inline void convert(const unsigned *words, unsigned *out) {
  float2 x;
  memcpy(&x, words, sizeof x);
  unsigned short codes = words[0] ^ words[1] >> 9;
  *out++ = __nv_cvt_float2_to_fp4x2(x, __NV_E2M1, cudaRoundNearest) |
           __nv_cvt_float2_to_fp4x2({x.y, x.y}, __NV_E2M1, cudaRoundNearest) << 8;
  *out++ = __nv_cvt_float2_to_fp6x2(x, __NV_E2M3, cudaRoundNearest);
  *out++ = __nv_cvt_float2_to_fp6x2(x, __NV_E3M2, cudaRoundNearest);
  *out++ = __nv_cvt_float2_to_e8m0x2(x, __NV_NOSAT, cudaRoundZero);
  *out++ = __nv_cvt_float2_to_e8m0x2(x, __NV_NOSAT, cudaRoundPosInf);
  *out++ = __nv_cvt_float2_to_e8m0x2(x, __NV_SATFINITE, cudaRoundZero);
  *out++ = __nv_cvt_float2_to_e8m0x2(x, __NV_SATFINITE, cudaRoundPosInf);
  __nv_bfloat162_raw pair;
  pair.x = words[0] >> 16, pair.y = words[1] >> 16;
  *out++ = __nv_cvt_bfloat162raw_to_e8m0x2(pair, __NV_NOSAT, cudaRoundPosInf);
  *out++ = __nv_cvt_bfloat162raw_to_e8m0x2(pair, __NV_SATFINITE, cudaRoundZero);
  *out++ = bits(__nv_cvt_fp4x2_to_halfraw2(codes, __NV_E2M1));
  *out++ = bits(__nv_cvt_fp4x2_to_halfraw2(codes >> 8, __NV_E2M1));
  *out++ = bits(__nv_cvt_fp6x2_to_halfraw2(codes & 0x3f3f, __NV_E2M3));
  *out++ = bits(__nv_cvt_fp6x2_to_halfraw2(codes & 0x3f3f, __NV_E3M2));
  *out++ = bits(__nv_cvt_e8m0x2_to_bf162raw(codes));
}

#ifdef __CUDACC__
extern "C" __global__ void on_device(const unsigned *rows, unsigned *results) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  convert(rows + 8 * row, results + RESULTS * row);
}
#else
extern "C" void on_host(const unsigned *rows, unsigned *results, int count) {
  for (int row = 0; row < count; row++) convert(rows + 8 * row, results + RESULTS * row);
}
#endif

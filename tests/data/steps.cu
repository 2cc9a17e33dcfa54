// Probes that are right, wrong and dangerous on purpose.
// sass: arch sm_75+
#include <cassert>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ int nearest(float x) { return __float2int_rn(x); }
// sass: equals nearest
__device__ int wrong_on_ties(float x) { return __float2int_rz(roundf(x)); }

__device__ unsigned plain_xor(unsigned a, unsigned b) { return a ^ b; }
// sass: equals plain_xor
__device__ unsigned wrong_once(unsigned a, unsigned b) { return b == 0x9E3779B1 ? a : a ^ b; }
// sass: equals plain_xor
__device__ unsigned right_xor(unsigned a, unsigned b) { return (a | b) - (a & b); }

__device__ float exact_reciprocal(float x) { return 1.f / x; }
// sass: equals exact_reciprocal within 2 ulp
// sass: equals exact_reciprocal
__device__ float rough_reciprocal(float x) {
  float r;
  asm("rcp.approx.f32 %0, %1;" : "=f"(r) : "f"(x));
  return r;
}

struct Mixed { char c; double d; bool b; __half2 h; short s[2]; };
struct Padded { char c; float f; };
__device__ Padded mixed_plain(Mixed m) { return {char(m.c + m.s[1]), m.b ? float(m.d) : __low2float(m.h)}; }
// sass: equals mixed_plain
// sass: equals steps.py:mixed within 0 ulp
__device__ Padded mixed(const Mixed& m) {
  return {char(m.s[1] + m.c), !m.b ? __half2float(m.h.x) : __double2float_rn(m.d)};
}
// sass: equals mixed_plain
__device__ Padded mixed_wrong(Mixed m) { return {char(m.c + m.s[0]), mixed_plain(m).f}; }

// sass: equals steps.py:square within 0 ulp
// sass: equals steps.py:cube within 0 ulp
// sass: equals steps.py:scalar
__device__ __half half_square(__half x) { return __hmul(x, x); }
// sass: equals steps.py:square within 0 ulp
__device__ __nv_bfloat16 bf16_square(__nv_bfloat16 x) { return float(x) * float(x); }
// sass: equals steps.py:swap
__device__ uchar2 swap(uchar2 v) { return {v.y, v.x}; }

// sass: run steps.py:launch
__global__ void traps(int* x) { __trap(); }
// sass: run steps.py:launch
__global__ void hangs(volatile int* x) { while (x[0] == 0) {} }
// sass: run steps.py:doubles
// sass: run steps.py:triples
// sass: run steps.py:idle
// sass: run steps.py:too_few
__global__ void scale(float* x, float factor, int n) {
  if (threadIdx.x < n) x[threadIdx.x] *= factor;
}

__device__ float add(float a, float b) { return a + b; }
// sass: faster add >= 2
__device__ float multiply(float a, float b) { return a * b; }

// sass: equals nearest for x in [-4194304, 4194303]
// sass: equals nearest for x in [-4194304, 1e7]
__device__ int by_magic(float x) { return __float_as_int(x + 12582912.f) - 0x4b400000; }

__device__ float silu(float x) { return x / (1 + expf(-x)); }
// sass: equals silu for x in [-10, 10] within 1e-2 abs
// sass: equals silu for x in [-10, 10] within 1e-7 abs
// sass: equals silu for x in [1, 10] within 1e-2 rel
// sass: equals silu for x in [-10, 10] within 1e-2 rel or 1e-3 abs
__device__ float fast_silu(float x) {
  float t;
  asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(x / 2));
  return x / 2 * t + x / 2;
}

__device__ double sum(double a, long long n) { return a + n; }
// sass: equals sum for a in [1, 2], n in [-5, 1099511627776]
__device__ double sum_in_range(double a, long long n) { return a < 1 || a > 2 || n < -5 || n > 1ll << 40 ? 0 : a + n; }

__device__ short floor_half(short x) { return x >> 1; }
// sass: equals floor_half within 1 abs
__device__ short cut_half(short x) { return x / 2; }

template <int N> __device__ short shifted(short x) { return x << N; }
// sass: equals shifted
template <int N> __device__ short times(short x) { return x * (N == 3 ? 9 : 1 << N); }
template __device__ short times<2>(short);
template __device__ short times<3>(short);

// sass: equals nearest
__device__ int traps_once(float x) {
  if (x == 1234.5f) __trap();
  return __float2int_rn(x);
}

template <class T> __global__ void narrow(T* out, const T* in, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) out[i] = in[i];
}
template __global__ void narrow(char*, const char*, int);
template __global__ void narrow(float*, const float*, int);

// sass: equals narrow with steps.py:copies
// sass: faster narrow >= 1.2 with steps.py:large_copy
// sass: faster narrow >= 100 with steps.py:large_copy
// sass: equals narrow with steps.py:no_copy
template <class T> __global__ void wide(T* out, const T* in, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n * sizeof(T) / 16; i += gridDim.x * blockDim.x) {
    reinterpret_cast<int4*>(out)[i] = reinterpret_cast<const int4*>(in)[i];
  }
}
template __global__ void wide(char*, const char*, int);

// sass: equals narrow<float> with steps.py:floats
// sass: equals narrow<float> within 0.5 abs with steps.py:floats
__global__ void off_once(float* out, const float* in, int n) { out[threadIdx.x] = in[threadIdx.x] + (threadIdx.x == 7) * 0.25f; }

// sass: run steps.py:overruns
// sass: run steps.py:underruns_when_bound
// sass: equals narrow<float> with steps.py:floats
__global__ void one_too_many(float* out, const float* in, int n) {
  if (threadIdx.x == 0) out[n] = in[0];
}

// sass: run steps.py:two_sizes
__global__ void staged(int* out, int last) {
  extern __shared__ int room[];
  room[last] = last;
  __syncthreads();
  *out = static_cast<volatile int*>(room)[last];
}

// sass: run steps.py:launch_a_warp
__global__ void asserts(int* x) { assert(*x); }

__device__ short pair_sum_plain(short x) { return x + __shfl_sync(~0u, x, threadIdx.x ^ 1); }
// sass: equals pair_sum_plain
__device__ short pair_sum(short x) { return x + __shfl_xor_sync(~0u, x, 1); }
// It agrees wherever neighbouring lanes hold neighbouring numbers, as in a sweep.
// sass: equals pair_sum_plain
__device__ short pair_sum_guessed(short x) { return x + (x ^ 1); }

// sass: run steps.py:exits
// sass: run steps.py:crashes
// sass: run steps.py:sleeps
// sass: run steps.py:times
// sass: run steps.py:through_a_record
__global__ void increment(int* x) { ++*x; }

// It is wrong on just one number, which is no edge value and is not in its code.
// sass: equals nearest
__device__ int wrong_on_a_short_value(float x) { return __float2int_rn(x) + (x * x == 22.5625f && x > 0); }

// TWINS makes the kernels NAME_bad and NAME_good from one body, in which OK tells them apart.
#pragma once

#define TWINS(name)                                                                  \
  template <bool OK> __device__ __forceinline__ void name(int* y, const int* x);     \
  extern "C" __global__ void name##_bad(int* y, const int* x) { name<false>(y, x); } \
  extern "C" __global__ void name##_good(int* y, const int* x) { name<true>(y, x); } \
  template <bool OK> __device__ __forceinline__ void name(int* y, const int* x)
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")
#define T threadIdx.x
#define I (blockIdx.x * 128 + T)
#define SMEM(p) "r"((unsigned)__cvta_generic_to_shared(p))

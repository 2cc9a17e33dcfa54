// Cures for atomic-loop: a compare-and-swap loop where there is a native atomic.
// sass: arch sm_90
#include <cuda_fp16.h>

// A trap: a float add by compare-and-swap makes a round trip to memory, and again on each conflict.
// sass: expect ATOMG.CAS == 1 in loop
// sass: expect FADD == 1 in loop
__global__ void __launch_bounds__(128) native_add_before(float* sums, const float* x) {
  int* word = reinterpret_cast<int*>(sums + threadIdx.x);
  float value = x[threadIdx.x];
  int seen = *word, expected;
  do {
    expected = seen;
    seen = atomicCAS(word, expected, __float_as_int(__int_as_float(expected) + value));
  } while (seen != expected);
}

// Call atomicAdd, which is one instruction and does not wait if its result is unused. On global
// memory it flushes denormal floats to zero, which the loop did not.
// sass: expect REDG.ADD.F32 == 1
// sass: forbid ATOMG|BRA
// sass: equals native_add_before with problems.py:two_buffers
__global__ void __launch_bounds__(128) native_add_after(float* sums, const float* x) {
  atomicAdd(sums + threadIdx.x, x[threadIdx.x]);
}

// A trap: an integer maximum by compare-and-swap retries whenever another thread got there first.
// sass: expect ATOMG.CAS == 1 in loop
// sass: expect VIMNMX == 1 in loop
__global__ void __launch_bounds__(128) native_max_before(int* largest, const int* x) {
  int value = x[threadIdx.x], seen = largest[threadIdx.x], expected;
  do {
    expected = seen;
    seen = atomicCAS(largest + threadIdx.x, expected, max(expected, value));
  } while (seen != expected);
}

// Call the atomic that the finding names, as atomicMax is called here. Each is one instruction on
// 32-bit and 64-bit integers in global memory. The results are the same.
// sass: expect REDG.MAX.S32 == 1
// sass: forbid ATOMG|BRA
// sass: equals native_max_before with problems.py:two_of_integers
__global__ void __launch_bounds__(128) native_max_after(int* largest, const int* x) {
  atomicMax(largest + threadIdx.x, x[threadIdx.x]);
}

// A trap: CUDA's atomicAdd on halves takes a generic address, and shared memory has no such atomic.
// sass: expect ATOM.ADD.F16x2 == 1
// sass: expect ATOMS.CAST == 1 in loop
__global__ void __launch_bounds__(128) global_atomic_before(__half2* sums, const __half2* x) {
  atomicAdd(sums + threadIdx.x, x[threadIdx.x]);
}

// Name the global space in PTX: red.global if the old value is unused, and atom.global otherwise.
// The results are the same, but the address must never be in shared memory.
// sass: expect REDG.ADD.F16x2 == 1
// sass: forbid ATOM|ATOMS|QSPC
// sass: equals global_atomic_before with problems.py:two_of_halves
__global__ void __launch_bounds__(128) global_atomic_after(__half2* sums, const __half2* x) {
  __half2 pair = x[threadIdx.x];
  asm volatile("red.global.add.noftz.f16x2 [%0], %1;"
               :: "l"(__cvta_generic_to_global(sums + threadIdx.x)), "r"((unsigned&)pair) : "memory");
}

// Cures for atomic-loop: a compare-and-swap loop where there is a native atomic.
// sass: arch sm_90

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

// Call atomicMax, or atomicMin, atomicAnd, atomicOr or atomicXor: each is one instruction on 32-bit
// and 64-bit integers in global memory. The results are the same.
// sass: expect REDG.MAX.S32 == 1
// sass: forbid ATOMG|BRA
__global__ void __launch_bounds__(128) native_max_after(int* largest, const int* x) {
  atomicMax(largest + threadIdx.x, x[threadIdx.x]);
}

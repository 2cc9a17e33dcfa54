// Cures for local-memory: spills, arrays with a run-time index, and parameters on the stack.
// sass: arch sm_90
#include <cuda/std/array>

// A trap: 1,024 threads have 64 registers each, so 72 live values spill inside the loop.
// sass: limit spills > 0
// sass: expect LDL in loop
// sass: expect STL in loop
__global__ void __launch_bounds__(1024) fewer_live_values_before(float* x, int steps) {
  float v[72];
  for (int j = 0; j < 72; ++j) v[j] = x[j * 1024 + threadIdx.x];
#pragma unroll 1
  for (int i = 0; i < steps; ++i)
    for (float& each : v) each = each * each + 0.25f;
  for (int j = 0; j < 72; ++j) x[j * 1024 + threadIdx.x] = v[j];
}

// Work in passes that fit the registers, or allow more registers with a smaller block. The results
// are the same.
// sass: limit stack == 0
// sass: forbid @local
// sass: proves fewer_live_values_before with problems.py:two_steps
__global__ void __launch_bounds__(1024) fewer_live_values_after(float* x, int steps) {
#pragma unroll 1
  for (int pass = 0; pass < 6; ++pass, x += 12 * 1024) {
    float v[12];
    for (int j = 0; j < 12; ++j) v[j] = x[j * 1024 + threadIdx.x];
#pragma unroll 1
    for (int i = 0; i < steps; ++i)
      for (float& each : v) each = each * each + 0.25f;
    for (int j = 0; j < 12; ++j) x[j * 1024 + threadIdx.x] = v[j];
  }
}

// A trap: registers cannot be indexed, so one run-time index puts the whole array on the stack.
// sass: expect STL
// sass: expect LDL
// sass: limit spills == 0
__global__ void __launch_bounds__(128) constant_index_before(int* counts, const int* bins) {
  int count[8] = {};
  for (int i = 0; i < 4; ++i) ++count[bins[i * 128 + threadIdx.x]];
  for (int j = 0; j < 8; ++j) counts[j * 128 + threadIdx.x] = count[j];
}

// Visit every element in an unrolled loop and compare, so that each index is a constant; keep a
// large array in shared memory instead. The results are the same.
// sass: limit stack == 0
// sass: forbid @local
// sass: equals constant_index_before with problems.py:two_of_integers
__global__ void __launch_bounds__(128) constant_index_after(int* counts, const int* bins) {
  int count[8] = {};
  for (int i = 0; i < 4; ++i)
#pragma unroll
    for (int j = 0; j < 8; ++j) count[j] += j == bins[i * 128 + threadIdx.x];
  for (int j = 0; j < 8; ++j) counts[j * 128 + threadIdx.x] = count[j];
}

// A trap: a pointer that walks through a parameter makes every thread copy it to its stack first.
// sass: expect STL.64 == 16 before LDL
// sass: limit stack == 128
// sass: limit spills == 0
__global__ void __launch_bounds__(128)
grid_constant_before(float* x, cuda::std::array<float, 32> terms, int n) {
  float sum = 0, at = x[threadIdx.x];
#pragma unroll 1
  for (const float* p = terms.data(); p != terms.data() + n; ++p) sum = sum * at + *p;
  x[threadIdx.x] = sum;
}

// Declare the struct const __grid_constant__, so that its address can be taken without a copy. The
// results are the same, but the kernel may not write to it.
// sass: limit stack == 0
// sass: forbid @local|@generic
// sass: proves grid_constant_before with problems.py:a_polynomial
__global__ void __launch_bounds__(128)
grid_constant_after(float* x, const __grid_constant__ cuda::std::array<float, 32> terms, int n) {
  float sum = 0, at = x[threadIdx.x];
#pragma unroll 1
  for (const float* p = terms.data(); p != terms.data() + n; ++p) sum = sum * at + *p;
  x[threadIdx.x] = sum;
}

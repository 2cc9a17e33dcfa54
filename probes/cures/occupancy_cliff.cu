// The cure for occupancy-cliff: a few registers that cost an SM a whole block.
// sass: arch sm_90

// A trap: a few registers over 32 leave room for one block of 1,024 threads on an SM, not two.
// sass: limit registers > 32
// sass: limit registers <= 36
__global__ void __launch_bounds__(1024, 1)
bound_registers_before(float* __restrict__ y, const float* __restrict__ x) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 28; ++i) sum = sum * sum + x[i * 1024 + threadIdx.x];
  y[threadIdx.x] = sum;
}

// Ask for the number of blocks that an SM should hold, in the second argument of __launch_bounds__.
// The results are the same; check that nothing spills, and time it.
// sass: limit registers <= 32
// sass: limit stack == 0
// sass: proves bound_registers_before with problems.py:long_columns
__global__ void __launch_bounds__(1024, 2)
bound_registers_after(float* __restrict__ y, const float* __restrict__ x) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 28; ++i) sum = sum * sum + x[i * 1024 + threadIdx.x];
  y[threadIdx.x] = sum;
}

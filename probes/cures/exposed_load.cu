// The cure for exposed-load: a loop that waits for each load as soon as it has asked for it.
// sass: arch sm_90

// A trap: each step needs its load at once, so memory's latency is added to the step's own.
// sass: expect LDG == 1 in loop
// sass: forbid LDG outside loop
__global__ void __launch_bounds__(32) prefetch_next_before(float* y, const float* x, int n) {
  float state = 1;
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    float v = state * x[32 * i + threadIdx.x];
    for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
    state = 0.5f * state + v;
  }
  y[threadIdx.x] = state;
}

// Load the next step's value before working on this one, so that the work hides the wait. The
// results are the same if nothing writes it meanwhile. Guard the last load, as here.
// sass: expect LDG == 1 in loop
// sass: expect LDG == 1 outside loop
// sass: proves prefetch_next_before with problems.py:a_recurrence
__global__ void __launch_bounds__(32) prefetch_next_after(float* y, const float* x, int n) {
  float state = 1, next = n > 0 ? x[threadIdx.x] : 0;
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    float v = state * next;
    if (i + 1 < n) next = x[32 * (i + 1) + threadIdx.x];
    for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
    state = 0.5f * state + v;
  }
  y[threadIdx.x] = state;
}

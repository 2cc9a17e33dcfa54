// cuRAND's device generators. Each thread has its own subsequence, and draws 8 numbers of each kind.
#include <curand_kernel.h>

constexpr int draws = 8;

template <class State>
__device__ void draw(unsigned* bits, float* uniform, float* normal, double* wide, unsigned* counts) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  State state;
  curand_init(1234, thread, 5, &state);
#pragma unroll 1
  for (int turn = 0; turn < draws; turn++) {
    int place = thread * draws + turn;
    bits[place] = curand(&state);
    uniform[place] = curand_uniform(&state);
    normal[place] = curand_normal(&state);
    wide[place] = curand_normal_double(&state);
    // Small, middling and large means each have their own algorithm.
    counts[place] = curand_poisson(&state, 4 << 2 * turn);
  }
}

#define GENERATOR(name, State)                                                                   \
  extern "C" __global__ void name(unsigned* bits, float* uniform, float* normal, double* wide, \
                                  unsigned* counts) {                                            \
    draw<State>(bits, uniform, normal, wide, counts);                                            \
  }

GENERATOR(xorwow, curandStateXORWOW)
GENERATOR(philox, curandStatePhilox4_32_10)
GENERATOR(mrg32k3a, curandStateMRG32k3a)

// Each kernel's name ends with the block that its launches or its checks give it, or with `none`.
#include <cassert>
#define KERNEL(name) __global__ void name(float* x)
#define WORK x[threadIdx.x] = 1
#define PLANE x[threadIdx.y * 64 + threadIdx.x] = 1
#ifdef __CUDA_ARCH__
#define THREADS 32
#else
#define THREADS (3 * 64)
#endif

KERNEL(by_macro__192) { WORK; }
KERNEL(by_dim3__16x8) { PLANE; }
KERNEL(at_run_time__none) { WORK; }
KERNEL(two_ways__none) { WORK; }
template <int N>
KERNEL(tied) { x[threadIdx.x] = N; }

template <int N>
void launch_tied(float* x) { tied<N><<<1, 2 * N>>>(x); }

void launch(float* x, int n) {
  by_macro__192<<<n, THREADS>>>(x);
  dim3 grid(n), block(16, 8);
  by_dim3__16x8<<<grid, block>>>(x);
  at_run_time__none<<<1, n>>>(x);
  two_ways__none<<<1, 64>>>(x);
  two_ways__none<<<1, 128>>>(x);
  launch_tied<32>(x);
  launch_tied<48>(x);
}

KERNEL(asserted__96) { assert(blockDim.x == 96); WORK; }
KERNEL(asserted_plane__8x4) { assert(blockDim.x == 8 && blockDim.y == 4); PLANE; }
KERNEL(trapped__64) { if (blockDim.x != 64) __trap(); WORK; }
KERNEL(at_most__none) { assert(blockDim.x <= 256); WORK; }
KERNEL(any_but__none) { assert(blockDim.x != 256); WORK; }
KERNEL(either__none) { assert(blockDim.x == 64 || blockDim.x == 96); WORK; }
KERNEL(one_side__none) { assert(blockDim.x == 16); PLANE; }
__global__ void sometimes__none(float* x, int strict) {
  if (strict) assert(blockDim.x == 256);
  WORK;
}

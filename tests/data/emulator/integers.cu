// Kernels whose results NumPy can give, for the emulator's control flow, memory and exchanges.
#include <cooperative_groups.h>

#include <cassert>
#include <cstdio>

#define KERNEL extern "C" __global__ void
#define I (blockIdx.x * blockDim.x + threadIdx.x)
namespace cg = cooperative_groups;

KERNEL axpy(int* y, const int* x, int a, int n) {
  if (I < n) y[I] += a * x[I];
}

KERNEL indices(int* out) {
  int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = block * 1000 + thread;
}

KERNEL widths(long long* out, const signed char* a, const unsigned short* b, const int4* c, short* d) {
  int4 v = c[I];
  out[I] = (long long)a[I] * b[I] + (long long)v.x * v.y - v.z + v.w;
  d[I] = a[I] - 3;
}

KERNEL collatz(int* out) {
  int steps = 0;
  for (unsigned long long n = I + 1; n != 1; n = n & 1 ? 3 * n + 1 : n >> 1)
    if (++steps == 100) break;
  out[I] = steps + __shfl_xor_sync(~0u, steps, 1) * 1000;
}

KERNEL cases(int* out, const int* x) {
  int v = x[I];
#pragma unroll 1
  for (int i = 0; i < 3; i++) switch ((v + i) & 7) {
      case 0: v = v * 3 + x[0]; break;
      case 1: v ^= x[1]; break;
      case 2: v = __popc(v) + x[2]; break;
      case 3: v -= x[3]; break;
      case 4: v = (v >> 2) + x[4]; break;
      case 5: v |= x[5]; break;
      case 6: continue;
      default: v &= x[6];
    }
  out[I] = v;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
KERNEL recursion(int* out) { out[I] = fibonacci(I & 15); }

__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int square(int x) { return x * x; }
__device__ int (*functions[2])(int) = {twice, square};
KERNEL pointers(int* out) { out[I] = functions[I & 1](I); }

__constant__ int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ int cubes[4] = {0, 1, 8, 27};
__device__ const int* chosen = cubes + 1;
__device__ int calls;
KERNEL tables(int* out) {
  out[I] = primes[I & 7] * 100 + cubes[I & 3] + chosen[1] * 10000;
  if (I == 0) out[0] = ++calls;
}

KERNEL spaces(int* out, int* global) {
  __shared__ int shared[64];
  int local[64];
  int* volatile p = I % 3 == 0 ? shared : I % 3 == 1 ? local : global;
  shared[I] = local[I] = -1;
  p[I] = I;
  out[I] = shared[I] * 2 + local[I] * 3;
}

KERNEL block_sum(int* out, const int* x) {
  __shared__ char first;
  extern __shared__ int partial[];
  if (threadIdx.x == 0) first = 1;
  partial[threadIdx.x] = x[I];
  for (int half = blockDim.x / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  int odd = __syncthreads_count(x[I] & 1), all = __syncthreads_and(x[I] != 0);
  if (threadIdx.x == 5) out[blockIdx.x] = partial[0] + odd + all * first;
}

KERNEL named_barriers(int* out) {
  __shared__ int box[32];
  if (threadIdx.x >= 64) return;
  for (int round = 0; round < 4; round++)
    if (threadIdx.x >= 32) {
      box[threadIdx.x - 32] = threadIdx.x * round;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[threadIdx.x] += box[threadIdx.x];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
}

KERNEL exchanges(int* out, const int* x) {
  int v = x[I], lane = threadIdx.x & 31;
  out[I] = __shfl_up_sync(~0u, v, 3, 16);
  out[64 + I] = __ballot_sync(~0u, v & 1);
  out[128 + I] = __match_any_sync(~0u, v & 3);
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  out[192 + I] = tile.ballot(v & 1) + tile.any(lane == 9) * 256;
  // The two sides meet in one shuffle.
  if (lane & 1) out[256 + I] = __shfl_xor_sync(~0u, v + x[lane], 1);
  else atomicAdd(out + 256 + I, __shfl_xor_sync(~0u, v, 1));
}

KERNEL histogram(int* bins, unsigned long long* total, const int* x) {
  __shared__ int local[16];
  if (threadIdx.x < 16) local[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(local + (x[I] & 15), 1);
  atomicAdd(total, (unsigned long long)(unsigned)x[I]);
  atomicMin(bins + 16, x[I]);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(bins + threadIdx.x, local[threadIdx.x]);
}

KERNEL spin_lock(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1)) {}
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

KERNEL waits_for_later_block(volatile int* chain) {
  if (threadIdx.x) return;
  while (blockIdx.x + 1 < gridDim.x && !chain[blockIdx.x + 1]) {}
  chain[blockIdx.x] = gridDim.x - blockIdx.x;
}

KERNEL prints(int n) { printf("%s %3d %llx %.2f%%\n", "lane", threadIdx.x - n, 1ull << 40, 2.5); }

KERNEL heap(int* out) {
  int* p = (int*)malloc(4 * sizeof(int));
  *(volatile int*)p = I;
  out[I] = *(volatile int*)p;
  free(p);
}

KERNEL asserts(int n) { assert(threadIdx.x != n); }
KERNEL traps() { __trap(); }
KERNEL stray_global(int* x, long long i) { x[i] = 1; }
KERNEL stray_shared(int* x, int i) {
  __shared__ volatile int s[32];
  *x = s[i];
}
KERNEL stray_constant(int* x, int i) { *x = primes[i]; }
KERNEL misaligned(char* x) { *(int*)(x + 2) = 1; }
KERNEL overflows(int* out, int n) { *out = fibonacci(n); }
KERNEL deadlock() {
  if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;");
  else asm volatile("bar.sync 2, 64;");
}
KERNEL spins(volatile int* flag) {
  while (!*flag) {}
}
KERNEL counts(volatile unsigned long long* count) {
  for (unsigned long long i = 0;; i++) *count = i;
}
KERNEL fetches(int* out, cudaTextureObject_t texture) {
  *out = texture ? tex1Dfetch<int>(texture, 0) : 7;
}

// Healthy ways for blocks to work together. Each runs as 8 blocks of 128 threads, on an output of
// 1,024 zeros and an input of 1,024 numbers, and leaves the input's sum over blocks in y[0..127].
#include <cuda/atomic>

#define KERNEL extern "C" __global__ void

// One thread takes the lock for its block.
KERNEL spin_lock(int* y, const int* x) {
  int* lock = y + 512;
  if (threadIdx.x == 0) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
  }
  __syncthreads();
  y[threadIdx.x] += x[blockIdx.x * 128 + threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicExch(lock, 0);
  }
}

// Serial split-K: each slice adds its part once the semaphore has its number.
KERNEL split_k(int* y, const int* x) {
  cuda::atomic_ref<int, cuda::thread_scope_device> semaphore(y[512]);
  int part = x[blockIdx.x * 128 + threadIdx.x], turn = -1;
  while (__syncthreads_and(turn != blockIdx.x))
    if (threadIdx.x == 0) turn = semaphore.load(cuda::memory_order_acquire);
  y[threadIdx.x] += part;
  __syncthreads();
  if (threadIdx.x == 0) semaphore.store(blockIdx.x + 1, cuda::memory_order_release);
}

__device__ int parts[8][128];

// The block that finishes last adds up what all of them stored.
KERNEL last_block_sums(int* y, const int* x) {
  __shared__ bool is_last;
  parts[blockIdx.x][threadIdx.x] = x[blockIdx.x * 128 + threadIdx.x];
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(y + 512, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  __threadfence();
  for (int block = 0; block < 8; block++) y[threadIdx.x] += parts[block][threadIdx.x];
}

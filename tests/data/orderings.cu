// Edits of atomics, fences and barriers. Each name starts with the kind of regression, or "fine".
#ifdef NEW
#define EDIT(before, after) after
#else
#define EDIT(before, after) before
#endif
#define KERNEL(name) extern "C" __global__ void name(float* y, float* x, int* flags)
#define T threadIdx.x
#define I (blockIdx.x * 128 + threadIdx.x)

__device__ int load(const int* flag) {
  int v;
  asm volatile(EDIT("ld.acquire.gpu", "ld.relaxed.gpu") ".b32 %0, [%1];" : "=r"(v) : "l"(flag) : "memory");
  return v;
}

KERNEL(fence__atomic_to_update) { EDIT(atomicAdd(y + flags[I], x[I]), y[flags[I]] += x[I]); }
KERNEL(fence__atomic_to_store) { EDIT(atomicAdd(y + T, x[I]), y[T] = x[I]); }

KERNEL(fence__shared_atomic_to_update) {
  __shared__ int bins[128];
  bins[T] = 0;
  __syncthreads();
  EDIT(atomicAdd(bins + flags[I], 2), bins[flags[I]] += 2);
  __syncthreads();
  y[I] = bins[T];
}

KERNEL(fence__before_its_store) {
  EDIT(, __threadfence());
  y[I] = 1;
  EDIT(__threadfence(), );
  atomicExch(flags + I, 1);
}

KERNEL(fence__after_its_flag) {
  y[I] = 1;
  EDIT(__threadfence(), );
  atomicExch(flags + I, 1);
  EDIT(, __threadfence());
}

KERNEL(fence__before_the_flag_is_read) {
  EDIT(, __threadfence());
  while (!((volatile int*)flags)[blockIdx.x]) {}
  EDIT(__threadfence(), );
  y[I] = x[I];
}

KERNEL(fence__acquire_to_relaxed) {
  while (!load(flags + blockIdx.x)) {}
  y[I] = x[I];
}

KERNEL(barrier__after_the_read_that_it_ordered) {
  x[I] = flags[I];
  EDIT(__syncthreads(), );
  float v = x[I ^ 64];
  EDIT(, __syncthreads());
  y[I] = v;
}

KERNEL(fine__another_store_beside_an_atomic) {
  atomicAdd(y + T, x[I]);
  EDIT(, flags[I] = 0);
}

KERNEL(fine__a_sum_for_each_warp) {
  __shared__ int sums[4];
  if (T < 4) sums[T] = 0;
  __syncthreads();
  int v = flags[I];
#ifdef NEW
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  if (T % 32 == 0) sums[T / 32] = v;
#else
  atomicAdd(sums + T / 32, v);
#endif
  __syncthreads();
  y[I] = sums[T % 4];
}

KERNEL(fine__a_load_moved_above_a_fence) {
  EDIT(, float v = x[I]);
  y[I] = 1;
  __threadfence();
  atomicExch(flags + I, 1);
  EDIT(float v = x[I], );
  y[I + 4096] = v;
}

KERNEL(fine__a_prefetch_above_a_tiles_barrier) {
  __shared__ float tile[128];
  y[I] = tile[T] = x[I];
  EDIT(, float next = x[I + 4096]);
  __syncthreads();
  EDIT(float next = x[I + 4096], );
  y[I + 4096] = tile[127 - T] * next;
}

KERNEL(fine__a_reciprocal_for_a_division) { y[I] = EDIT(x[I] / x[0], x[I] * (1 / x[0])); }

KERNEL(fine__but_a_store_moved_past_the_fence) {
  y[I] = 1;
  EDIT(x[I] = 2, );
  __threadfence();
  atomicExch(flags + I, 1);
  EDIT(, x[I] = 2);
}

KERNEL(fine__an_acquire_for_a_fence) {
  int ready = 0;
  while (!ready)
    asm volatile(EDIT("ld.relaxed.gpu", "ld.acquire.gpu") ".b32 %0, [%1];" : "=r"(ready) : "l"(flags) : "memory");
  EDIT(__threadfence(), );
  y[I] = x[I];
}

KERNEL(fine__a_volatile_flag_for_an_exchange) {
  y[I] = 1;
  __threadfence();
  EDIT(atomicExch(flags + I, 1), ((volatile int*)flags)[I] = 1);
}

// Kernels whose results depend on more than their arguments and their own stores.
// Each claim's name says how it must end.
#define T threadIdx.x
__constant__ float weights[4];
__constant__ int count;
__constant__ char first, second;
__device__ float offsets[32];

template <bool Reversed> __device__ void filter(float* y, const float* x) {
  float sum = 0;
  for (int k = 0; k < 4; ++k) sum += weights[Reversed ? 3 - k : k] * x[T + k];
  y[T] = sum;
}
__global__ void filtered(float* y, const float* x) { filter<false>(y, x); }
// sass: proves filtered with surroundings.py:plain
__global__ void true_weights(float* __restrict__ y, const float* __restrict__ x) { filter<false>(y, x); }
// sass: proves filtered with surroundings.py:plain
__global__ void false_weights(float* y, const float* x) { filter<true>(y, x); }
// sass: proves filtered with surroundings.py:symmetric
__global__ void true_for_given_weights(float* y, const float* x) { filter<true>(y, x); }

__global__ void by_first(float* y, const float* x) { y[T] = x[T] + first; }
// sass: proves by_first with surroundings.py:plain
__global__ void false_byte(float* y, const float* x) { y[T] = x[T] + second; }

__global__ void counted(float* y, const float* x) { for (int i = 0; i < count; ++i) y[T] += x[i]; }
// sass: proves counted with surroundings.py:four
__global__ void true_for_a_given_count(float* y, const float* x) {
  for (int i = 0; i < 4; ++i) y[T] += x[i];
}

__global__ void offset(float* y, const float* x) { y[T] = x[T] + offsets[T]; }
// sass: proves offset with surroundings.py:plain
__global__ void true_for_zeros(float* y, const float* x) { y[T] = x[T] + offsets[31 - T]; }

template <int Size> __device__ void swap_pairs(float* y, const float* x) {
  __shared__ float tile[Size];
  tile[T] = x[T];
  __syncthreads();
  y[T] = tile[T ^ 1];
}
__global__ void roomy(float* y, const float* x) { swap_pairs<256>(y, x); }
// sass: block 256
// sass: proves roomy
__global__ void undecided_small_tile(float* y, const float* x) { swap_pairs<32>(y, x); }
// sass: block 64
// sass: proves roomy
__global__ void true_smaller_tile(float* y, const float* x) { swap_pairs<64>(y, x); }

__global__ void published(float* y, int* done) { y[blockIdx.x] = 1; __threadfence(); atomicAdd(done, 1); }
// sass: proves published
__global__ void undecided_no_fence(float* y, int* done) { y[blockIdx.x] = 1; atomicAdd(done, 1); }
// sass: proves published
__global__ void undecided_narrow_atomic(float* y, int* done) {
  y[blockIdx.x] = 1; __threadfence(); atomicAdd_block(done, 1);
}
// sass: proves published
__global__ void true_wider_fence(float* y, int* done) {
  y[blockIdx.x] = 1; __threadfence_system(); atomicAdd(done, 1);
}

__global__ void tally(int* n, const float* x) { atomicAdd(n + T, x[T] > 0); }
// sass: proves tally with surroundings.py:two_blocks
__global__ void undecided_block_scope(int* n, const float* x) { atomicAdd_block(n + T, x[T] > 0); }

__global__ void copied(float* y, const float* x) { y[T] = x[T]; }
// sass: proves copied
__global__ void __launch_bounds__(64) true_bounded(float* y, const float* x) { y[T] = x[T]; }

__global__ void stride(float* y, int n) {
  for (int i = blockIdx.x * blockDim.x + T; i < n; i += gridDim.x * blockDim.x) y[i] = 1;
}
// sass: proves stride up to 4 trips
__global__ void false_fixed_stride(float* y, int n) {
  for (int i = blockIdx.x * blockDim.x + T; i < n; i += gridDim.x * 256) y[i] = 1;
}

template <unsigned Mask> __device__ float neighbour(float v) { return __shfl_xor_sync(Mask, v, 1); }
__global__ void swapped(float* y, const float* x) { y[T] = neighbour<~0u>(x[T]); }
// sass: proves swapped with surroundings.py:plain
__global__ void undecided_short_mask(float* y, const float* x) { y[T] = neighbour<0xffff>(x[T]); }
__global__ void half_swapped(float* y, const float* x) {
  float v = neighbour<~0u>(x[T]);
  if (T < 16) y[T] = v;
}
// sass: proves half_swapped with surroundings.py:plain
__global__ void true_mask_of_a_half(float* y, const float* x) { if (T < 16) y[T] = neighbour<0xffff>(x[T]); }

__device__ unsigned arrivals;
__global__ void resets(float* y, const float* x) { y[T] = x[T]; if (T == 0) arrivals = 0; }
// sass: proves resets with surroundings.py:plain
__global__ void true_if_reset_already(float* y, const float* x) { y[T] = x[T]; }

__global__ void signs(int* n, const float* x) { atomicAdd(n + (T & 1), x[T] > 0); }
// sass: proves signs with surroundings.py:two_blocks
__global__ void true_shared_atomics(int* n, const float* x) {
  __shared__ int own[2];
  if (T < 2) own[T] = 0;
  __syncthreads();
  atomicAdd(own + (T & 1), x[T] > 0);
  __syncthreads();
  if (T < 2) atomicAdd(n + T, own[T]);
}

// sass: proves published
__global__ void undecided_late_fence(float* y, int* done) { y[blockIdx.x] = 1; atomicAdd(done, 1); __threadfence(); }

template <bool Syncs> __device__ void within_a_warp(float* y, const float* x) {
  __shared__ float s[1024];
  s[T] = x[T];
  if (Syncs) __syncwarp();
  y[T] = s[T ^ 1];
}
__global__ void synced(float* y, const float* x) { within_a_warp<true>(y, x); }
// sass: proves synced
__global__ void true_synced(float* __restrict__ y, const float* x) { within_a_warp<true>(y, x); }
// sass: proves synced
__global__ void undecided_no_syncwarp(float* y, const float* x) { within_a_warp<false>(y, x); }

__constant__ float factor = 2;
__global__ void by_factor(float* y, const float* x) { y[T] = x[T] * factor; }
// sass: proves by_factor with surroundings.py:plain
__global__ void true_for_its_first_value(float* y, const float* x) { y[T] = x[T] * 2; }

// sass: proves synced
__global__ void undecided_early_syncwarp(float* y, const float* x) {
  __syncwarp();
  within_a_warp<false>(y, x);
}

__global__ void flagged(float* y, volatile int* ready) { y[T] = 1; __threadfence(); ready[T] = 1; }
// sass: proves flagged
__global__ void undecided_plain_flag(float* y, int* ready) { y[T] = 1; __threadfence(); ready[T] = 1; }
// sass: proves flagged
__global__ void undecided_early_fence(float* y, volatile int* ready) { __threadfence(); y[T] = 1; ready[T] = 1; }

__global__ void guarded(int* y, const int* x, int n) { y[T] = T < n ? x[T] : 0; }
// sass: proves guarded
__global__ void true_past_the_bound(int* y, const int* x, int n) { y[T] = x[T] * (T < n); }
// sass: proves guarded
__global__ void true_within_the_bound(int* y, const int* x, int n) { y[T] = n - T > 0 && T < n ? __ldg(x + T) : 0; }

// sass: proves synced with surroundings.py:plain
__global__ void true_in_step(float* y, const float* x) { within_a_warp<false>(y, x); }

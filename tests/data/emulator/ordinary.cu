// Kernels of everyday kinds. Each fault comes as NAME_bad, with a healthy twin NAME_good. All take
//   --grid 4 --block 256 --args 'f32[1000]=0, f32[1000], i32[1024]=0, 1000'
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_fp16.h>
#include <mma.h>

#include <cassert>

#pragma nv_diag_suppress static_var_with_dynamic_init, declared_but_not_referenced
namespace cg = cooperative_groups;

#define PARAMETERS float *y, const float *x, int *w, int n
#define TWINS(name)                                                                        \
  template <bool OK> __device__ __forceinline__ void name(PARAMETERS, int t, int i);       \
  extern "C" __global__ void name##_bad(PARAMETERS) { name<false>(y, x, w, n, INDICES); }  \
  extern "C" __global__ void name##_good(PARAMETERS) { name<true>(y, x, w, n, INDICES); }  \
  template <bool OK> __device__ __forceinline__ void name(PARAMETERS, int t, int i)
#define INDICES threadIdx.x, blockIdx.x * 256 + threadIdx.x
#define LOADED (i < n ? x[i] : 0.f)
#define STORE(value) if (i < n) y[i] = (value)

__device__ __forceinline__ float warp_sum(float v) {
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}
__device__ __forceinline__ int bin_of(float v, int bins) { return (v + 1) * 0.4999f * bins; }

// Bounds and alignment

TWINS(central_difference) {
  if (i > 0 && i < (OK ? n - 1 : n)) y[i] = x[i + 1] - x[i - 1];
}

TWINS(vector_tail) {
  int count = n - 2;
  if (4 * i + (OK ? 3 : -3) < count) ((float4*)y)[i] = ((const float4*)x)[i];
}

TWINS(vector_of_an_odd_row) {
  const float* row = x + blockIdx.x * (OK ? n / 5 : n / 4);
  if (t < 32) ((float4*)y)[blockIdx.x * 32 + t] = ((const float4*)row)[t];
}

TWINS(halo_without_room) {
  __shared__ float tile[OK ? 258 : 257];
  tile[t + 1] = LOADED;
  if (t < 2) tile[t * 257] = 0;
  __syncthreads();
  STORE(tile[t] + tile[t + 1] + tile[t + 2]);
}

TWINS(store_into_the_next_array) {
  __shared__ float values[OK ? 257 : 256], weights[256];
  values[t + 1] = LOADED;
  if (t == 0) values[0] = 0;
  __syncthreads();
  float left = values[t];
  __syncthreads();
  weights[t] = left * left;
  __syncthreads();
  STORE(weights[255 - t] + values[255 - t]);
}

TWINS(load_from_the_next_array) {
  __shared__ float a[256], b[256];
  a[t] = LOADED, b[t] = t;
  __syncthreads();
  STORE(a[OK ? min(t + 1, 255) : t + 1] * b[255 - t]);
}

TWINS(one_bin_too_many) {
  __shared__ int bins[16], totals[16];
  if (t < 16) bins[t] = totals[t] = 0;
  __syncthreads();
  atomicAdd(&bins[bin_of(LOADED, OK ? 16 : 17)], 1);
  __syncthreads();
  atomicAdd(&totals[t % 16], t);
  __syncthreads();
  if (t < 16) atomicAdd(w + t, bins[t] + totals[t]);
}

TWINS(local_array) {
  float best[5] = {};
  for (int k = 0; k < n / 100; k++) best[(t + k) % (OK ? 5 : 6)] = x[k];
  STORE(best[t % 5]);
}

TWINS(two_local_arrays) {
  float keys[8] = {}, values[8] = {};
  for (int k = 0; k < n / 125 + !OK; k++) keys[k] = x[k], values[k % 8] = x[k + t];
  STORE(keys[t % 8] * values[t / 32]);
}

__constant__ float taps[4] = {1, 2, 3, 4}, gains[4] = {5, 6, 7, 8};
TWINS(constant_table) { STORE(taps[t % (OK ? 4 : 5)] * gains[t / 64]); }

__device__ float table[100];
TWINS(global_table) { STORE(table[t % (OK ? 100 : 101)]); }

TWINS(packed_doubles) {
  __shared__ alignas(16) char raw[2064];
  int* count = (int*)raw;
  double* sums = (double*)(raw + n / (OK ? 125 : 250));
  if (t == 0) *count = n;
  sums[t] = LOADED;
  __syncthreads();
  STORE(sums[255 - t] / *count);
}

TWINS(failed_assertion) {
  assert(i < n + (OK ? 24 : 0));
  STORE(x[i]);
}

// Unwritten values

TWINS(tail_of_a_tile) {
  __shared__ float tile[256];
  if (OK || i < n) tile[t] = LOADED;
  __syncthreads();
  for (int d = 128; d; d /= 2) {
    if (t < d) tile[t] += tile[t + d];
    __syncthreads();
  }
  if (t == 0) y[blockIdx.x] = tile[0];
}

TWINS(bins_not_cleared) {
  __shared__ int bins[300];
  for (int b = t; b < (OK ? 300 : 256); b += 256) bins[b] = 0;
  __syncthreads();
  atomicAdd(&bins[bin_of(LOADED, 300)], 1);
  __syncthreads();
  for (int b = t; b < 300; b += 256) atomicAdd(w + b, bins[b]);
}

TWINS(more_partials_than_warps) {
  __shared__ float partial[32];
  float v = warp_sum(LOADED);
  if (t % 32 == 0) partial[t / 32] = v;
  __syncthreads();
  v = warp_sum(!OK || t % 32 < blockDim.x / 32 ? partial[t % 32] : 0);
  STORE(v);
}

TWINS(fragment_of_a_tail) {
  using namespace nvcuda::wmma;
  __shared__ alignas(32) half a[256], b[256];
  __shared__ alignas(32) float c[256];
  if (OK || t % 16 < 12) a[t] = t % 16 < 12 ? LOADED : 0.f;
  b[t] = t / 16 < 12 ? x[t] : 0.f;
  __syncthreads();
  if (t < 32) {
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    fill_fragment(sums, 0.f);
    load_matrix_sync(left, a, 16), load_matrix_sync(right, b, 16);
    mma_sync(sums, left, right, sums);
    store_matrix_sync(c, sums, 16, mem_row_major);
  }
  __syncthreads();
  STORE(c[t]);
}

// Races in a block

TWINS(tiled_product) {
  __shared__ float a[16][16], b[16][16];
  int row = t / 16, column = t % 16;
  float sum = 0;
  for (int k = 0; k + 256 < n; k += 256) {
    a[row][column] = x[k + t], b[row][column] = x[k + t + blockIdx.x];
    __syncthreads();
    for (int j = 0; j < 16; j++) sum += a[row][j] * b[j][column];
    if (OK) __syncthreads();
  }
  STORE(sum);
}

TWINS(transpose) {
  __shared__ float tile[16][17];
  tile[t / 16][t % 16] = LOADED;
  if (OK) __syncthreads();
  else __syncwarp();
  STORE(tile[t % 16][t / 16]);
}

TWINS(scan_in_place) {
  __shared__ float s[256];
  s[t] = LOADED;
  for (int d = 1; d < blockDim.x; d *= 2) {
    __syncthreads();
    float before = t >= d ? s[t - d] : 0;
    if (OK) __syncthreads();
    s[t] += before;
  }
  STORE(s[t]);
}

TWINS(bitonic_sort) {
  __shared__ float s[256];
  s[t] = LOADED;
  __syncthreads();
  for (int k = 2; k <= 256; k *= 2)
    for (int j = k / 2; j; j /= 2) {
      int other = t ^ j;
      if (other > t && (s[t] > s[other]) == !(t & k)) {
        float kept = s[t];
        s[t] = s[other], s[other] = kept;
      }
      if (OK || j > 32) __syncthreads();
      else __syncwarp();
    }
  STORE(s[t]);
}

TWINS(last_warp_unrolled) {
  __shared__ volatile float s[256];
  s[t] = LOADED;
  __syncthreads();
  for (int d = 128; d > 32; d /= 2) {
    if (t < d) s[t] += s[t + d];
    __syncthreads();
  }
  if (t < 32)
    for (int d = 32; d; d /= 2) {
      float v = s[t] + s[t + d];
      if (OK) __syncwarp();
      s[t] = v;
      if (OK) __syncwarp();
    }
  if (t == 0) y[blockIdx.x] = s[0];
}

TWINS(broadcast_in_a_loop) {
  __shared__ float pivot;
  float v = LOADED;
  for (int k = 0; k < n / 100; k++) {
    if (t == 25 * k) pivot = v;
    __syncthreads();
    v -= 0.5f * pivot;
    if (OK) __syncthreads();
  }
  STORE(v);
}

TWINS(compaction) {
  __shared__ int count, base;
  if (t == 0) count = 0;
  __syncthreads();
  int slot = LOADED > 0 ? atomicAdd(&count, 1) : -1;
  if (OK) __syncthreads();
  if (t == 0) base = atomicAdd(w, count);
  __syncthreads();
  if (slot >= 0) y[base + slot] = x[i];
}

TWINS(work_queue) {
  __shared__ int job;
  while (true) {
    if (t == 0) job = atomicAdd(w, 1);
    __syncthreads();
    int mine = job;
    if (OK) __syncthreads();
    if (mine >= 7) return;
    if (t < 128) y[mine * 128 + t] = x[mine * 128 + t];
  }
}

TWINS(until_nothing_changes) {
  __shared__ int label[2][256], changed;
  label[0][t] = bin_of(LOADED, 9);
  for (int side = 0;; side ^= 1) {
    if (t == 0) changed = 0;
    __syncthreads();
    int least = min(label[side][t], label[side][t ^ 1]);
    if (least != label[side][t]) changed = 1;
    label[side ^ 1][t] = least;
    __syncthreads();
    bool again = changed;
    if (OK) __syncthreads();
    if (!again) break;
  }
  STORE(label[0][t]);
}

__device__ __noinline__ float block_sum(float v, float* scratch) {
  v = warp_sum(v);
  if (threadIdx.x % 32 == 0) scratch[threadIdx.x / 32] = v;
  __syncthreads();
  return warp_sum(threadIdx.x % 32 < 8 ? scratch[threadIdx.x % 32] : 0);
}
TWINS(layer_norm) {
  __shared__ float first[8], second[8];
  float centred = LOADED - block_sum(LOADED, first) / 256;
  float variance = block_sum(centred * centred, OK ? second : first) / 256;
  STORE(centred * rsqrtf(variance + 1e-5f));
}

TWINS(flags_in_a_word) {
  __shared__ unsigned bits[8];
  if (t < 8) bits[t] = 0;
  __syncthreads();
  if (LOADED > 0) {
    if (OK) atomicOr(&bits[t / 32], 1u << t % 32);
    else bits[t / 32] |= 1u << t % 32;
  }
  __syncthreads();
  if (t < 8) w[blockIdx.x * 8 + t] = bits[t];
}

TWINS(tiles_of_a_warp) {
  __shared__ float s[256];
  auto tile = cg::tiled_partition<OK ? 16 : 8>(cg::this_thread_block());
  s[t] = cg::reduce(tile, LOADED, cg::plus<float>()) + t;
  tile.sync();
  STORE(s[t ^ 15]);
}

TWINS(tiles_of_two_warps) {
  __shared__ cg::block_tile_memory<256> memory;
  __shared__ float s[256];
  auto tile = cg::tiled_partition<64>(cg::this_thread_block(memory));
  s[t] = LOADED;
  tile.sync();
  float other = s[t ^ (OK ? 32 : 64)];
  other = cg::reduce(tile, other, cg::plus<float>());
  STORE(other);
}

TWINS(flag_of_a_block) {
  __shared__ float message;
  __shared__ int flag;
  cuda::atomic_ref<int, cuda::thread_scope_block> ready(flag);
  if (t == 0) flag = 0, message = 0;
  __syncthreads();
  if (t == 255) message = x[7], ready.store(1, OK ? cuda::memory_order_release : cuda::memory_order_relaxed);
  if (t < 32) {
    while (!ready.load(cuda::memory_order_acquire)) {}
    STORE(message);
  }
}

TWINS(shared_maximum) {
  __shared__ int greatest;
  cuda::atomic_ref<int, cuda::thread_scope_block> best(greatest);
  if (t == 0) greatest = 0;
  __syncthreads();
  int mine = bin_of(LOADED, 1000);
  if (!OK) greatest = max(greatest, mine);
  else if (mine > best.load(cuda::memory_order_relaxed)) best.fetch_max(mine, cuda::memory_order_relaxed);
  __syncthreads();
  STORE(greatest);
}

TWINS(sums_of_halves) {
  __shared__ half sums[8];
  if (t < 8) sums[t] = 0;
  if (OK) __syncthreads();
  atomicAdd(&sums[t % 8], __float2half(LOADED));
  __syncthreads();
  STORE(sums[t % 8]);
}

TWINS(global_scratch) {
  w[i] = bin_of(LOADED, 99);
  if (OK) __syncthreads();
  STORE(w[i ^ 128]);
}

// Races between blocks

TWINS(smoothing_in_place) {
  const float* from = OK ? x : y;
  if (i > 0 && i < n - 1) y[i] = (from[i - 1] + from[i + 1]) / 2 + x[i];
}

TWINS(stride_of_one_block) {
  for (int k = i; k < n; k += OK ? gridDim.x * blockDim.x : blockDim.x) y[k] += x[k];
}

TWINS(cleared_by_block_zero) {
  if (!OK && i == 0) y[0] = 0;
  __syncthreads();
  atomicAdd(y, LOADED);
}

TWINS(scatter) {
  if (i >= n) return;
  if (OK) atomicAdd(&y[bin_of(x[i], 900)], x[i]);
  else y[bin_of(x[i], 900)] += x[i];
}

TWINS(sum_by_the_last_block) {
  __shared__ float scratch[8];
  __shared__ bool is_last;
  volatile float* partial = y + 1;
  float sum = block_sum(LOADED, scratch);
  if (t == 0) {
    y[1 + blockIdx.x] = sum;
    if (OK) __threadfence();
    is_last = atomicInc((unsigned*)w, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && t < 32) {
    sum = warp_sum(t < gridDim.x ? partial[t] : 0);
    if (t == 0) y[0] = sum;
  }
}

TWINS(chained_scan) {
  cuda::atomic_ref<int, cuda::thread_scope_device> turn(w[0]);
  if (t == 0)
    while (turn.load(cuda::memory_order_acquire) != blockIdx.x) {}
  __syncthreads();
  STORE(x[i] + (blockIdx.x ? y[i - 256] : 0));
  if (OK) __syncthreads();
  if (t == 0) turn.store(blockIdx.x + 1, cuda::memory_order_release);
}

TWINS(hash_table) {
  int key = 1 + bin_of(LOADED, 400);
  for (int slot = key * 7 % 512;; slot = (slot + 1) % 512) {
    int seen = OK ? atomicCAS(w + slot, 0, key) : w[slot];
    if (!OK && !seen) w[slot] = key;
    if (!seen || seen == key) return;
  }
}

// Barriers and masks

TWINS(barrier_in_the_bounds) {
  __shared__ float s[256];
  s[t] = LOADED;
  if (OK || i < n) __syncthreads();
  w[i] = t;
  STORE(s[t & 128]);
}

TWINS(barrier_in_the_tree) {
  __shared__ float s[256];
  s[t] = LOADED;
  __syncthreads();
  for (int d = blockDim.x / 2; d; d /= 2) {
    if (t < d) {
      s[t] += s[t + d];
      if (!OK) __syncthreads();
    }
    if (OK) __syncthreads();
  }
  if (t == 0) y[blockIdx.x] = s[0];
}

TWINS(barriers_on_both_sides) {
  __shared__ float s[256];
  if (t % 2) {
    s[t] = LOADED;
    if (!OK) __syncthreads();
    w[i] = 1;
  } else {
    s[t] = t;
    if (!OK) __syncthreads();
  }
  if (OK) __syncthreads();
  STORE(s[255 - t]);
}

TWINS(shuffle_in_a_tail) {
  float sum = 0;
  for (int k = t; k < (OK ? 1024 : n); k += 256) sum += warp_sum(k < n ? x[k] : 0);
  __syncthreads();
  STORE(sum);
}

TWINS(vote_in_a_branch) {
  bool is_odd = t % 2;
  unsigned odd = __ballot_sync(~0u, is_odd);
  if (is_odd) w[i] = __popc(__ballot_sync(OK ? odd : ~odd, LOADED > 0));
}

TWINS(count_of_a_named_barrier) {
  __shared__ float s[128];
  if (t < 128) {
    s[t] = LOADED;
    asm volatile("bar.sync 1, %0;" ::"n"(OK ? 128 : 64) : "memory");
    STORE(s[127 - t]);
  }
}

// Asynchronous copies

#if __CUDA_ARCH__ >= 800
TWINS(pipeline_of_two_stages) {
  __shared__ float tile[2][256];
  auto pipe = cuda::make_pipeline();
  auto fetch = [&](int k) {
    pipe.producer_acquire();
    if (k < n / 256) cuda::memcpy_async(&tile[k % 2][t], x + 256 * k + t, sizeof(float), pipe);
    pipe.producer_commit();
  };
  float sum = 0;
  fetch(0);
  for (int k = 0; k < n / 256; k++) {
    fetch(k + 1);
    pipe.consumer_wait();
    __syncthreads();
    sum += tile[k % 2][255 - t];
    if (OK) __syncthreads();
    pipe.consumer_release();
  }
  STORE(sum);
}

TWINS(copy_by_a_group) {
  __shared__ alignas(16) float tile[256];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, tile, x + 128 * blockIdx.x, sizeof tile);
  if (OK) cg::wait(block);
  else block.sync();
  STORE(tile[255 - t]);
}

TWINS(copy_with_a_barrier) {
  __shared__ alignas(16) float tile[256];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cg::this_thread_block();
  if (t == 0) init(&barrier, 256);
  block.sync();
  float sum = 0;
  for (int k = 0; k + 256 < n; k += 256) {
    cuda::memcpy_async(block, tile, x + k, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    sum += tile[255 - t];
    if (OK) barrier.arrive_and_wait();
  }
  STORE(sum);
}

TWINS(pipeline_of_a_block) {
  __shared__ float tile[2][256];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cg::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  float sum = 0;
  for (int k = 0, fetched = 0; k < n / 256; k++) {
    for (; fetched < min(n / 256, k + 2); fetched++) {
      pipe.producer_acquire();
      cuda::memcpy_async(block, tile[fetched % 2], x + 256 * fetched, sizeof tile[0], pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    if (!OK) pipe.consumer_release();
    sum += tile[k % 2][255 - t];
    if (OK) pipe.consumer_release();
  }
  STORE(sum);
}
#endif

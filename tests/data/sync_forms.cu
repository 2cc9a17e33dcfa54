// Kernels at the edge of what the model of synchronisation can decide, for 128 threads. A name is
// CHECK__what__VERDICT, where the verdict is the check's: pass, fail or skip.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#define KERNEL(name) extern "C" __global__ void name(float* y, const float* x, int* keys, int n)
#define T threadIdx.x
#define AT (blockIdx.x * 128 + threadIdx.x)
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define ROLLED _Pragma("unroll 1")

__device__ __forceinline__ unsigned shared(const void* p) { return __cvta_generic_to_shared(p); }

__device__ __forceinline__ float warp_sum(float v) {
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}

// ---- A barrier that a condition leaves out

// Only the first step can put a barrier between thread 0's reads and the next trip's stores.
#define ROWS(index, first_step)                                 \
  __shared__ float s[128];                                      \
  ROLLED for (index i = blockIdx.y; i < n; i += gridDim.y) {    \
    first_step;                                                 \
    __syncthreads();                                            \
    if (T == 0) y[i] = s[32] / s[64] + s[96];                   \
  }
KERNEL(shared_race__barrier_after_the_first_trip__skip) {
  ROWS(long, if (i != blockIdx.y) __syncthreads(); s[T] = x[i * 128 + T])
}
KERNEL(shared_race__barrier_past_the_first_row__skip) {
  ROWS(int, if (i > blockIdx.y) __syncthreads(); s[T] = x[i * 128 + T])
}
KERNEL(shared_race__first_trip_has_its_own_store__skip) {
  ROWS(int, if (i == blockIdx.y) s[T] = sinf(x[T]); else { __syncthreads(); s[T] = x[i]; y[T] = 0; })
}
KERNEL(shared_race__barrier_on_the_first_trip_only__fail) {
  ROWS(long, if (i == blockIdx.y) __syncthreads(); s[T] = x[i * 128 + T])
}
KERNEL(shared_race__no_barrier_between_rows__fail) { ROWS(long, s[T] = x[i * 128 + T]) }

#define NEIGHBOURS(last_step)                                                 \
  __shared__ float s[128];                                                    \
  auto cluster = cooperative_groups::this_cluster();                          \
  s[T] = x[AT];                                                               \
  cluster.sync();                                                             \
  y[AT] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[T];            \
  last_step;                                                                  \
  keys[AT] = 0;
KERNEL(shared_race__last_cluster_barrier_always_asked_for__skip) {
  NEIGHBOURS(if (gridDim.y) cluster.sync())
}
KERNEL(shared_race__no_last_cluster_barrier__fail) { NEIGHBOURS() }

// ---- Values that agree

KERNEL(shared_race__every_lane_stores_the_sum__pass) {
  __shared__ float sums[4];
  sums[T / 32] = warp_sum(x[AT]);
  __syncthreads();
  y[AT] = sums[T % 4];
}
KERNEL(shared_race__every_warp_stores_the_table__pass) {
  __shared__ float table[32];
  table[T % 32] = x[T % 32];
  __syncthreads();
  y[AT] = table[keys[AT] & 31];
}
KERNEL(shared_race__every_warp_stores_its_own_table__fail) {
  __shared__ float table[32];
  table[T % 32] = x[T];
  __syncthreads();
  y[AT] = table[keys[AT] & 31];
}
KERNEL(shared_race__scatter_by_a_permutation__skip) {
  __shared__ float s[128];
  s[keys[AT]] = x[AT];
  __syncthreads();
  y[AT] = s[T];
}
KERNEL(shared_race__the_match_stores_its_index__skip) {
  __shared__ int found;
  if (keys[AT] == n) found = T;
  __syncthreads();
  y[AT] = found;
}

// ---- Conditions

KERNEL(shared_race__one_flag_for_all_three__pass) {
  __shared__ float s[128];
  if (n) s[T] = x[AT];
  y[AT + 128] = __sinf(x[AT + 128]);
  if (n) __syncthreads();
  y[AT + 256] = __cosf(x[AT + 256]);
  if (n) y[AT] = s[127 - T];
}
KERNEL(shared_race__modes_that_exclude_each_other__skip) {
  __shared__ volatile float s[128];
  if (n == 1 || n == 5) s[T] = x[AT];
  y[AT + 128] = __sinf(x[AT + 128]);
  if (n > 8) y[AT] = s[127 - T];
}
KERNEL(shared_race__a_bound_keeps_arrays_apart__skip) {
  __shared__ volatile float s[160];
  if (T < n) s[T] = x[AT];  // n is at most 32
  y[AT] = s[32 + T];
}
KERNEL(shared_race__both_sides_of_a_branch__fail) {
  __shared__ volatile float s[64];
  if (T < 64) {
    ROLLED for (int i = 0; i < n; ++i) s[T] = x[64 * i + T];
  } else {
    ROLLED for (int i = 0; i < n; ++i) y[64 * i + T] = s[T - 64];
  }
}

// ---- Faults that take a trial launch to show, and parameters that a trial must not make up

KERNEL(shared_race__tiles_with_a_short_last_one__fail) {
  __shared__ float s[128];
  float sum = 0;
  for (int k = 0; k < n; k += 128) {
    s[T] = k + T < n ? x[k + T] : 0;
    __syncthreads();
    for (int j = 0; j < min(128, n - k); ++j) sum += s[j] * x[AT];
  }
  y[AT] = sum;
}
KERNEL(shared_race__a_flag_from_shared_memory__fail) {
  __shared__ int flags[128];
  __shared__ float s[128];
  flags[T] = keys[AT];
  s[T] = x[AT];
  __syncthreads();
  if (flags[127 - T] & 2) y[AT] = s[T];
  s[T ^ 32] = T;
  __syncthreads();
  y[AT + 128] = s[T];
}
KERNEL(shared_race__a_queue_is_counted_early__fail) {
  __shared__ int count;
  __shared__ float queue[128];
  if (T == 0) count = 0;
  __syncthreads();
  if (x[AT] > 0) queue[atomicAdd(&count, 1)] = x[AT];
  if (int(T) < count) y[AT] = queue[T];
}
KERNEL(shared_race__a_stride_keeps_rows_apart__skip) {
  extern __shared__ float d[];
  d[T / 32 * n + T % 32] = x[AT];  // n is at least 32
  __syncthreads();
  y[AT] = d[T % 4 * n + T / 4];
}
KERNEL(shared_race__a_few_results_beside_a_tile__skip) {
  __shared__ volatile float s[8 + 128];
  ROLLED for (int k = 0; k < n; ++k) {  // n is at most 8
    s[8 + T] = x[128 * k + T];
    __syncthreads();
    if (T == 0) s[k] = s[8] + s[135];
    y[128 * k + T] = s[8 + (T ^ 1)];
    __syncthreads();
  }
}
KERNEL(shared_bounds__a_halo_inside_the_grid__fail) {
  __shared__ float s[128];
  if (AT < n) s[T + 1] = x[AT];
  __syncthreads();
  y[AT] = s[T];
}
KERNEL(shared_bounds__a_bound_keeps_threads_inside__skip) {
  __shared__ float s[32];
  if (T < n) s[T] = x[AT];  // n is at most 32
  __syncthreads();
  y[AT] = s[T % 32];
}

// ---- Late in a loop

KERNEL(shared_race__on_the_hundredth_trip__skip) {
  __shared__ float s[128];
  ROLLED for (int i = 0; i < n; ++i) {
    s[T] = x[128 * i + T];
    __syncthreads();
    y[128 * i + T] = s[127 - T];
    if (i != 100) __syncthreads();
  }
}
KERNEL(shared_race__a_window_slides_into_others__skip) {
  __shared__ volatile float s[128 * 64];
  ROLLED for (int i = 0; i < n; ++i) s[64 * T + i] = x[128 * i + T];
}
KERNEL(shared_race__each_thread_keeps_its_column__pass) {
  extern __shared__ float d[];
  for (int i = T; i < n; i += 128) d[i] = x[i];
  for (int i = T; i < n; i += 128) y[i] = d[i] * d[T];
}
KERNEL(shared_race__after_a_long_loop__fail) {
  __shared__ float s[128];
  ROLLED for (int i = 0; i < 1000; ++i) {
    s[T] = x[128 * i + T];
    __syncthreads();
    y[128 * i + T] = s[127 - T];
    __syncthreads();
  }
  s[T] = x[AT];
  y[AT] = s[T ^ 64];
}

// ---- Other ways to order, and to reach shared memory

KERNEL(shared_race__a_handmade_flag__skip) {
  __shared__ volatile float value;
  __shared__ volatile int ready;
  if (T == 0) ready = 0;
  __syncthreads();
  if (T == 0) {
    value = *x;
    __threadfence_block();
    ready = 1;
  }
  while (!ready) {}
  y[AT] = value;
}
KERNEL(shared_race__a_lock__skip) {
  __shared__ int lock;
  __shared__ volatile float total;
  if (T == 0) lock = 0, total = 0;
  __syncthreads();
  if (T % 32 == 0) {
    while (atomicCAS(&lock, 0, 1)) {}
    total += x[AT];
    __threadfence_block();
    atomicExch(&lock, 0);
  }
  __syncthreads();
  y[AT] = total;
}
KERNEL(shared_race__within_a_tile__pass) {
  __shared__ float s[128];
  s[T] = x[AT];
  cooperative_groups::tiled_partition<16>(cooperative_groups::this_thread_block()).sync();
  y[AT] = s[T ^ 15];
}
KERNEL(shared_race__across_tiles__fail) {
  __shared__ float s[128];
  s[T] = x[AT];
  cooperative_groups::tiled_partition<16>(cooperative_groups::this_thread_block()).sync();
  y[AT] = s[T ^ 16];
}
KERNEL(shared_race__through_a_generic_pointer__fail) {
  __shared__ float s[128];
  (n ? s : y)[T] = x[AT];
  y[AT + 128] = s[127 - T];
}
__device__ __noinline__ float reversed(float* s, float v) {
  s[T] = v;
  __syncthreads();
  return s[127 - T];
}
KERNEL(shared_race__in_a_subroutine__fail) {
  __shared__ float s[128];
  y[AT] = reversed(s, reversed(s, x[AT]) + 1);
}
KERNEL(shared_race__bytes_of_one_word__pass) {
  __shared__ volatile char s[128];
  s[T] = keys[AT];
  y[AT] = s[T];
}

// ---- Barriers

KERNEL(divergent_barrier__early_return__pass) {
  if (AT >= n) return;
  y[AT] = 1;
  __syncthreads();
  y[AT ^ 1] += 1;
}
KERNEL(divergent_barrier__trips_counted_in_a_long_loop__skip) {
  int trips = 0;
  ROLLED for (int i = T; i < 100001; i += 128) y[i] = ++trips;
  ROLLED for (int i = 0; i < trips; ++i) {
    y[T] += x[i];
    __syncthreads();
  }
  y[AT] *= 2;
}
// The compiler unrolls these, and counts their trips with a division.
#define TILES(first, bound)                        \
  __shared__ float s[128];                         \
  float sum = 0;                                   \
  for (int i = first; i < bound; i += 128) {       \
    s[T] = x[i];                                   \
    __syncthreads();                               \
    sum += s[127 - T];                             \
    __syncthreads();                               \
  }                                                \
  y[AT] = sum;
KERNEL(divergent_barrier__unrolled_trips_by_thread__fail) { TILES(T, n) }
KERNEL(divergent_barrier__unrolled_whole_tiles__pass) { TILES(T, n * 128) }
// Two groups of warps meet while a third has yet to run.
template <bool ARRIVES> __device__ void three_roles(float* y) {
  int warp = __shfl_sync(~0u, T / 32, 0);
  if (warp) {
    if (warp == 1) PTX("bar.arrive 2, 64;");
    PTX("bar.sync 1, 128;");
    y[T] = 1;
  } else {
    ROLLED for (int i = 0; i < 2; ++i) y[i] += 2;
    PTX("bar.sync 2, 64;");
    if (ARRIVES) PTX("bar.arrive 1, 128;");
  }
}
KERNEL(divergent_barrier__three_roles__pass) { three_roles<true>(y); }
KERNEL(divergent_barrier__three_roles_and_no_arrival__fail) { three_roles<false>(y); }
KERNEL(divergent_barrier__trips_from_memory__pass) {
  ROLLED for (int i = keys[blockIdx.x]; i < keys[blockIdx.x + 1]; ++i) {
    y[T] += x[i];
    __syncthreads();
  }
  y[AT] *= 2;
}
KERNEL(divergent_barrier__whole_blocks_of_work__pass) {
  ROLLED for (int i = T; i < n * 128; i += 128) {
    y[i] += 1;
    __syncthreads();
  }
  y[AT] *= 2;
}
KERNEL(divergent_barrier__one_more_for_a_half__fail) {
  if (T < 64) {
    y[AT] = 1;
    __syncthreads();
  }
  y[AT ^ 64] += 1;
  __syncthreads();
  y[AT] *= 2;
}
KERNEL(divergent_barrier__counts_too_many__fail) {
  if (T < 64) PTX("bar.sync 1, 96;");
  y[AT] = 1;
}

// ---- Copies and waits

KERNEL(async_not_awaited__copy_or_zero__pass) {
  __shared__ float s[128];
  if (AT < n) {
    __pipeline_memcpy_async(s + T, x + AT, 4);
  } else {
    s[T] = 0;
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  y[AT] = s[127 - T];
}
KERNEL(async_not_awaited__some_threads_wait__skip) {
  __shared__ float s[128];
  __pipeline_memcpy_async(s + T, x + AT, 4);
  __pipeline_commit();
  if (AT < n) __pipeline_wait_prior(0);
  __syncthreads();
  y[AT] = s[127 - T];
}
KERNEL(async_not_awaited__copies_arrive_at_an_mbarrier__pass) {
  __shared__ float s[128];
  __shared__ unsigned long long bar;
  if (T == 0) PTX("mbarrier.init.shared.b64 [%0], 128;", "r"(shared(&bar)));
  __syncthreads();
  __pipeline_memcpy_async(s + T, x + AT, 4);
  PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", "r"(shared(&bar)));
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }",
      "r"(shared(&bar)));
  y[AT] = s[127 - T];
}
KERNEL(async_not_awaited__tested_once__skip) {
  __shared__ float s[128];
  __shared__ unsigned long long bar;
  if (T == 0) PTX("mbarrier.init.shared.b64 [%0], 128;", "r"(shared(&bar)));
  __syncthreads();
  __pipeline_memcpy_async(s + T, x + AT, 4);
  PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", "r"(shared(&bar)));
  PTX("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%0], 0; }", "r"(shared(&bar)));
  y[AT] = s[127 - T];
}
__device__ __forceinline__ void send(float* to, const float* from) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;", "l"(to), "r"(shared(from)));
  PTX("cp.async.bulk.commit_group;");
}
KERNEL(async_not_awaited__exit_before_the_store__fail) {
  __shared__ __align__(128) float s[128];
  s[T] = x[AT];
  PTX("fence.proxy.async.shared::cta;");
  __syncthreads();
  if (T == 0) send(y, s);
}
KERNEL(proxy_fence__by_one_thread__fail) {
  __shared__ __align__(128) float s[128];
  s[T] = x[AT];
  if (T == 0) PTX("fence.proxy.async.shared::cta;");
  __syncthreads();
  if (T == 0) send(y, s);
  PTX("cp.async.bulk.wait_group 0;");
}
KERNEL(proxy_fence__by_the_sender__skip) {
  __shared__ __align__(128) float s[128];
  s[T] = x[AT];
  __syncthreads();
  if (T == 0) {
    PTX("fence.proxy.async.shared::cta;");
    send(y, s);
  }
  PTX("cp.async.bulk.wait_group 0;");
}
KERNEL(shared_race__a_block_leaves_early__fail) {
  __shared__ float s[128];
  auto cluster = cooperative_groups::this_cluster();
  s[T] = x[AT];
  cluster.sync();
  y[AT] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[T];
}
template <bool FENCES> __device__ void after_a_relaxed_barrier(float* y, const float* x) {
  __shared__ float s[128];
  auto cluster = cooperative_groups::this_cluster();
  s[T] = x[AT];
  if (FENCES) PTX("fence.acq_rel.cluster;");
  PTX("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;");
  y[AT] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[T];
  PTX("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;");
}
KERNEL(shared_race__relaxed_cluster_barrier__fail) { after_a_relaxed_barrier<false>(y, x); }
KERNEL(shared_race__fence_and_relaxed_cluster_barrier__pass) { after_a_relaxed_barrier<true>(y, x); }
KERNEL(load_before_wait__on_request__skip) {
  if (n) cudaGridDependencySynchronize();
  y[AT] = x[AT];
}
KERNEL(load_before_wait__a_ticket__fail) {
  int ticket = atomicAdd(keys + T, 1);
  cudaGridDependencySynchronize();
  y[ticket] = 2;
}
KERNEL(load_before_wait__a_count_that_is_not_read__pass) {
  atomicAdd(keys + T, 1);
  cudaGridDependencySynchronize();
  y[AT] = x[AT];
}

// ---- Stubs and bounds

KERNEL(empty_kernel__a_test_of_its_arguments__skip) {
  if (n < 0) __trap();
}
KERNEL(shared_bounds__no_room_for_the_halo__fail) {
  __shared__ float s[128];
  s[T + 1] = x[AT];
  __syncthreads();
  y[AT] = s[T];
}
KERNEL(shared_bounds__a_masked_index__pass) {
  __shared__ float s[128];
  s[T] = x[AT];
  __syncthreads();
  y[AT] = s[keys[AT] & 127];
}
KERNEL(shared_bounds__any_index__skip) {
  __shared__ float s[128];
  s[T] = x[AT];
  __syncthreads();
  y[AT] = s[keys[AT]];
}

// ---- Healthy for their own blocks, which are smaller than their shared memory suggests

extern "C" __global__ void __launch_bounds__(1024) four_warps_and_a_total(float* y, const float* x, int n) {
  __shared__ __align__(16) float sums[8];
  float total = 0;
  ROLLED for (int step = 0; step < n; ++step) {
    sums[T / 32] = warp_sum(x[step * 128 + T]);
    __syncthreads();
    if (T == 0) sums[4] = sums[0] + sums[1] + sums[2] + sums[3];
    __syncthreads();
    total += sums[4];
  }
  y[T] = total;
}

KERNEL(one_warp_and_its_total) {
  __shared__ float total;
  float sum = 0;
  ROLLED for (int step = 0; step < n; ++step) {
    float part = warp_sum(x[step * 32 + T]);
    if (T == 31) total = part;
    __syncthreads();
    sum += total;
    __syncwarp();
  }
  y[T] = sum;
}

KERNEL(one_warp_and_its_row) {
  extern __shared__ float row[];
  for (int i = 0; i < 4; ++i) row[T + 32 * i] = x[T + 32 * i];
  float sum = warp_sum(x[T + 128]);
  ROLLED for (int i = 0; i < 4; ++i) y[T + 32 * i] = row[T + 32 * i] / sum;
}

// It is for several warps, though its stores come after a loop and do not show how many.
KERNEL(slots_with_no_barrier) {
  __shared__ float sums[8];
  float sum = 0;
  for (int i = T; i < n; i += 256) sum += x[i];
  sum = warp_sum(sum);
  if (T % 32 == 0) sums[T / 32] = sum;
  y[T] = sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

// The first step should be half of the block.
KERNEL(one_step_too_many) {
  __shared__ float s[128];
  s[T] = x[T];
  __syncthreads();
  for (int d = blockDim.x; d; d /= 2) { if (T < d) s[T] += s[T + d]; __syncthreads(); }
  y[T] = s[0];
}

// Its loop shows that a block has 256 threads. A ninth warp's slot would be the shared count.
KERNEL(strides_by_its_block) {
  __shared__ int words[17];
  if (T == 0) words[8] = n;
  __syncthreads();
  int sum = 0;
  ROLLED for (int i = T; i < n; i += 256) sum += keys[i];
  sum += words[8];
  if (T % 32 == 0) words[T / 32] = sum;
  __syncthreads();
  keys[T] = words[T % 8];
}

// Ordinary faults of synchronisation. Each PAIR makes two kernels: CHECK__what__bad has the fault,
// and CHECK__what__good is its healthy twin. All are launched with 128 threads in a line, except
// those whose names end in _2d, which have 16 by 16.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include <cuda/barrier>

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;

#define ARGUMENTS float *y, const float *x, const int *keys, int n
#define PAIR(name)                                                              \
  template <bool Good>                                                          \
  __device__ __forceinline__ void name(ARGUMENTS);                              \
  extern "C" __global__ void name##__bad(ARGUMENTS) { name<false>(y, x, keys, n); } \
  extern "C" __global__ void name##__good(ARGUMENTS) { name<true>(y, x, keys, n); } \
  template <bool Good>                                                          \
  __device__ __forceinline__ void name(ARGUMENTS)
#define T threadIdx.x
#define AT (blockIdx.x * 128 + threadIdx.x)
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define ROLLED _Pragma("unroll 1")

__device__ __forceinline__ unsigned shared(const void* p) { return __cvta_generic_to_shared(p); }

__device__ __forceinline__ float warp_sum(float v) {
  for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
  return v;
}

// ---- Barriers that are missing

PAIR(shared_race__reverse) {
  __shared__ float s[128];
  s[T] = x[AT];
  if (Good) __syncthreads();
  y[AT] = s[127 - T];
}
PAIR(shared_race__within_bounds) {
  __shared__ float s[128];
  if (AT < n) s[T] = x[AT];
  if (Good) __syncthreads();
  if (AT < n) y[AT] = s[127 - T];
}
PAIR(shared_race__dynamic) {
  extern __shared__ float d[];
  d[T] = x[AT];
  if (Good) __syncthreads();
  y[AT] = d[blockDim.x - 1 - T];
}
PAIR(shared_race__broadcast) {
  __shared__ float scale;
  if (T == 0) scale = x[blockIdx.x];
  if (Good) __syncthreads();
  y[AT] *= scale;
}
PAIR(shared_race__halo) {
  __shared__ float s[130];
  s[T + 1] = x[AT + 1];
  if (!Good) __syncthreads();
  if (T < 2) s[T * 129] = x[blockIdx.x * 128 + T * 129];
  if (Good) __syncthreads();
  y[AT] = s[T] + s[T + 1] + s[T + 2];
}
PAIR(shared_race__tile_reused) {
  __shared__ float s[128];
  float sum = 0;
  for (int i = 0; i < n; ++i) {
    s[T] = x[128 * i + T];
    __syncthreads();
    sum += s[127 - T];
    if (Good) __syncthreads();
  }
  y[AT] = sum;
}
PAIR(shared_race__one_buffer_for_two) {
  __shared__ float s[2][128];
  float sum = 0;
  ROLLED for (int i = 0; i < n; ++i) {
    int side = Good ? i & 1 : i >> 1 & 1;
    s[side][T] = x[128 * i + T];
    __syncthreads();
    sum += s[side][127 - T];
  }
  y[AT] = sum;
}
PAIR(shared_race__tree) {
  __shared__ float s[128];
  s[T] = x[AT];
  __syncthreads();
  for (int half = blockDim.x / 2; half; half /= 2) {
    if (T < half) s[T] += s[T + half];
    if (Good) __syncthreads();
  }
  if (T == 0) y[blockIdx.x] = s[0];
}
PAIR(shared_race__last_warp_too_early) {
  __shared__ volatile float s[128];
  s[T] = x[AT];
  __syncthreads();
  if (T < 64) s[T] += s[T + 64];
  if (Good) __syncthreads();
  if (T < 32) y[AT] = warp_sum(s[T] + s[T + 32]);
}
PAIR(shared_race__scan_in_place) {
  __shared__ float s[128];
  s[T] = x[AT];
  ROLLED for (int step = 1; step < 128; step *= 2) {
    __syncthreads();
    float before = T >= step ? s[T - step] : 0;
    if (Good) __syncthreads();
    s[T] += before;
  }
  y[AT] = s[T];
}
PAIR(shared_race__partial_sums) {
  __shared__ float sums[4];
  float v = 0;
  for (int i = T; i < n; i += blockDim.x) v += x[i];
  v = warp_sum(v);
  if (T % 32 == 0) sums[T / 32] = v;
  if (Good) __syncthreads();
  if (T == 0) *y = sums[0] + sums[1] + sums[2] + sums[3];
}
PAIR(shared_race__scratch_reused) {
  __shared__ float sums[4];
  auto block_sum = [&](float v) {
    v = warp_sum(v);
    if (T % 32 == 0) sums[T / 32] = v;
    __syncthreads();
    return sums[0] + sums[1] + sums[2] + sums[3];
  };
  float v = x[AT], mean = block_sum(v) / 128;
  if (Good) __syncthreads();
  y[AT] = block_sum((v - mean) * (v - mean));
}
PAIR(shared_race__table) {
  __shared__ float table[256];
  for (int i = T; i < 256; i += blockDim.x) table[i] = x[i];
  if (Good) __syncthreads();
  y[AT] = table[keys[AT] & 255];
}
PAIR(shared_race__bitonic) {
  __shared__ float s[128];
  float v = x[AT];
  ROLLED for (int step = 64; step; step /= 2) {
    s[T] = v;
    __syncthreads();
    v = T & step ? fmaxf(v, s[T ^ step]) : fminf(v, s[T ^ step]);
    if (Good) __syncthreads();
  }
  y[AT] = v;
}
PAIR(shared_race__vectors_and_words) {
  __shared__ float4 s[128];
  s[T] = reinterpret_cast<const float4*>(x)[AT];
  if (Good) __syncthreads();
  y[AT] = reinterpret_cast<float*>(s)[T];
}
PAIR(shared_race__transpose_2d) {
  __shared__ float s[16][16];
  s[threadIdx.y][T] = x[threadIdx.y * n + T];
  if (Good) __syncthreads();
  y[threadIdx.y * n + T] = s[T][threadIdx.y];
}
PAIR(shared_race__matmul_2d) {
  __shared__ float a[16][16], b[16][16];
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    a[threadIdx.y][T] = x[threadIdx.y * n + k + T];
    b[threadIdx.y][T] = x[(k + threadIdx.y) * n + T];
    __syncthreads();
    for (int i = 0; i < 16; ++i) sum += a[threadIdx.y][i] * b[i][T];
    if (Good) __syncthreads();
  }
  y[threadIdx.y * n + T] = sum;
}

// ---- Things that are no barrier

PAIR(shared_race__fence) {
  __shared__ float s[128];
  s[T] = x[AT];
  Good ? __syncthreads() : __threadfence_block();
  y[AT] = s[127 - T];
}
PAIR(shared_race__syncwarp_across_warps) {
  __shared__ float s[128];
  s[T] = x[AT];
  __syncwarp();
  y[AT] = s[T ^ (Good ? 31 : 32)];
}
PAIR(shared_race__no_syncwarp) {
  __shared__ volatile float s[128];
  s[T] = x[AT];
  if (Good) __syncwarp();
  y[AT] = s[T ^ 1];
}
PAIR(shared_race__barrier_for_each_half) {
  __shared__ float s[128];
  s[T] = x[AT];
  PTX("bar.sync %0, 64;", "r"(1 + T / 64));
  y[AT] = s[T ^ (Good ? 32 : 64)];
}
PAIR(shared_race__arrive_before_the_store) {
  __shared__ float s[64];
  float v = x[AT];
  if (T < 64) {
    if (Good) s[T] = v;
    PTX("bar.arrive 1, 128;");
    if (!Good) s[T] = v;
  } else {
    PTX("bar.sync 1, 128;");
    y[AT] = s[T - 64];
  }
}
PAIR(shared_race__producer_runs_ahead) {
  __shared__ float s[64];
  float sum = 0;
  ROLLED for (int i = 0; i < n; ++i) {
    if (T < 64) {
      s[T] = x[64 * i + T];
      PTX("bar.arrive 1, 128;");
      if (Good) PTX("bar.sync 2, 128;");
    } else {
      PTX("bar.sync 1, 128;");
      sum += s[T - 64];
      if (Good) PTX("bar.arrive 2, 128;");
    }
  }
  y[AT] = sum;
}
PAIR(shared_race__arrive_without_wait) {
  __shared__ float s[128];
  __shared__ cuda::barrier<cuda::thread_scope_block> bar;
  if (T == 0) init(&bar, 128);
  __syncthreads();
  s[T] = x[AT];
  auto token = bar.arrive();
  if (Good) bar.wait(std::move(token));
  y[AT] = s[127 - T];
}
PAIR(shared_race__barrier_on_request) {
  __shared__ float s[128];
  s[T] = x[AT];
  if (Good || n > 4) __syncthreads();
  y[AT] = s[127 - T];
}

// ---- Two writes, and atomics

PAIR(shared_race__lost_update) {
  __shared__ float total;
  if (T == 0) total = 0;
  __syncthreads();
  if (Good) atomicAdd(&total, x[AT]);
  if (!Good) total += x[AT];
  __syncthreads();
  if (T == 0) *y = total;
}
PAIR(shared_race__clear_then_fill) {
  __shared__ float s[128];
  s[T] = 0;
  if (Good) __syncthreads();
  if (T < 100) s[127 - T] = x[AT];
  __syncthreads();
  y[AT] = s[T];
}
PAIR(shared_race__one_word_for_all) {
  __shared__ float first;
  first = x[Good ? blockIdx.x : AT];
  __syncthreads();
  y[AT] = first;
}
PAIR(shared_race__flag_cleared_late) {
  __shared__ int any;
  if (T == 0) any = 0;
  if (Good) __syncthreads();
  if (x[AT] > 0) any = 1;
  __syncthreads();
  y[AT] = any;
}
PAIR(shared_race__counter_cleared_late) {
  __shared__ int count;
  if (T == 0) count = 0;
  if (Good) __syncthreads();
  atomicAdd(&count, keys[AT]);
  __syncthreads();
  if (T == 0) *y = count;
}
PAIR(shared_race__histogram_cleared_late) {
  __shared__ int bins[128];
  bins[T] = 0;
  if (Good) __syncthreads();
  for (int i = T; i < n; i += 128) atomicAdd(&bins[keys[i]], 1);
  __syncthreads();
  y[AT] = bins[T];
}
PAIR(shared_race__histogram_read_early) {
  __shared__ int bins[128];
  bins[T] = 0;
  __syncthreads();
  atomicAdd(&bins[keys[AT] & 127], 1);
  if (Good) __syncthreads();
  y[AT] = bins[T];
}

// ---- Barriers that some threads skip

PAIR(divergent_barrier__half) {
  __shared__ float s[128];
  float v = s[T] = x[AT];
  if (Good) __syncthreads();
  if (T < 64) {
    if (!Good) __syncthreads();
    v += s[T + 64];
  }
  y[AT] = v;
}
PAIR(divergent_barrier__in_the_tree) {
  __shared__ float s[128];
  s[T] = x[AT];
  __syncthreads();
  ROLLED for (int half = 64; half; half /= 2) {
    if (T < half) {
      s[T] += s[T + half];
      if (!Good) __syncthreads();
    }
    if (Good) __syncthreads();
  }
  y[AT] = s[0];
}
PAIR(divergent_barrier__trips_by_thread) {
  __shared__ float s[128];
  float sum = 0;
  ROLLED for (int i = Good ? 0 : T; i < n; i += 128) {
    s[T] = x[Good ? i + T : i];
    __syncthreads();
    sum += s[127 - T];
    __syncthreads();
  }
  y[AT] = sum;
}
PAIR(divergent_barrier__by_data) {
  __shared__ float s[128];
  float v = s[T] = x[AT];
  if (Good ? __syncthreads_or(v > 0) : v > 0) {
    __syncthreads();
    v += s[127 - T];
  }
  y[AT] = v;
}
PAIR(divergent_barrier__inside_the_bounds) {
  __shared__ float s[128];
  if (Good || AT < n) {
    s[T] = AT < n ? x[AT] : 0;
    __syncthreads();
    y[AT] = s[127 - T];
  }
}

// ---- cp.async

#define COPY(to, from) __pipeline_memcpy_async(to, from, 4)

PAIR(async_not_awaited__no_wait) {
  __shared__ float s[128];
  COPY(s + T, x + AT);
  __pipeline_commit();
  if (Good) __pipeline_wait_prior(0);
  __syncthreads();
  y[AT] = s[127 - T];
}
PAIR(async_not_awaited__no_commit) {
  __shared__ float s[128];
  COPY(s + T, x + AT);
  if (Good) __pipeline_commit();
  __pipeline_wait_prior(0);
  y[AT] = s[T];
}
PAIR(async_not_awaited__one_thread_waits) {
  __shared__ float s[128];
  COPY(s + T, x + AT);
  __pipeline_commit();
  if (Good || T == 0) __pipeline_wait_prior(0);
  __syncthreads();
  y[AT] = s[127 - T];
}
PAIR(shared_race__wait_without_barrier) {
  __shared__ float s[128];
  COPY(s + T, x + AT);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  if (Good) __syncthreads();
  y[AT] = s[127 - T];
}

template <int Stages, int InFlight, bool Barrier>
__device__ __forceinline__ void pipeline(ARGUMENTS) {
  __shared__ float s[Stages][128];
  float sum = 0;
  for (int i = 0; i < Stages - 1; ++i) {
    COPY(&s[i][T], x + 128 * i + T);
    __pipeline_commit();
  }
  int reading = 0, writing = Stages - 1;
  ROLLED for (int i = 0; i < n; ++i) {
    COPY(&s[writing][T], x + 128 * (i + Stages - 1) + T);
    __pipeline_commit();
    __pipeline_wait_prior(InFlight);
    __syncthreads();
    sum += s[reading][127 - T];
    if (Barrier) __syncthreads();
    writing = reading;
    reading = reading == Stages - 1 ? 0 : reading + 1;
  }
  y[AT] = sum;
}
PAIR(async_not_awaited__lax_wait) { pipeline<3, Good ? 2 : 3, true>(y, x, keys, n); }
PAIR(shared_race__stage_refilled_early) { pipeline<2, 1, Good>(y, x, keys, n); }

#if __CUDA_ARCH__ >= 900
// ---- Bulk copies, mbarriers, clusters and dependent launches

__device__ __forceinline__ void start(unsigned long long* bar, int arrivals) {
  if (T == 0) PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(shared(bar)), "r"(arrivals));
  PTX("fence.proxy.async.shared::cta;");
  __syncthreads();
}
__device__ __forceinline__ void fetch(float* to, const float* from, unsigned long long* bar) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 512;", "r"(shared(bar)));
  PTX("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], 512, [%2];",
      "r"(shared(to)), "l"(from), "r"(shared(bar)));
}
__device__ __forceinline__ void await(unsigned long long* bar, int parity) {
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }",
      "r"(shared(bar)), "r"(parity));
}
__device__ __forceinline__ void send(float* to, const float* from) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;", "l"(to), "r"(shared(from)));
  PTX("cp.async.bulk.commit_group;");
}

PAIR(async_not_awaited__bulk_load) {
  __shared__ __align__(128) float s[128];
  __shared__ unsigned long long bar;
  start(&bar, 1);
  if (T == 0) fetch(s, x, &bar);
  Good ? await(&bar, 0) : __syncthreads();
  y[AT] = s[T];
}
PAIR(async_not_awaited__stale_parity) {
  __shared__ __align__(128) float s[128];
  __shared__ unsigned long long bar;
  start(&bar, 1);
  float sum = 0;
  ROLLED for (int i = 0; i < n; ++i) {
    if (T == 0) fetch(s, x + 128 * i, &bar);
    await(&bar, Good ? i & 1 : 0);
    sum += s[T];
    __syncthreads();
  }
  y[AT] = sum;
}
PAIR(shared_race__bulk_load_over_readers) {
  __shared__ __align__(128) float s[128];
  __shared__ unsigned long long bar;
  start(&bar, 1);
  float sum = 0;
  ROLLED for (int i = 0; i < n; ++i) {
    if (T == 0) fetch(s, x + 128 * i, &bar);
    await(&bar, i & 1);
    sum += s[T];
    if (Good) __syncthreads();
  }
  y[AT] = sum;
}
PAIR(shared_race__mbarrier_counts_too_few) {
  __shared__ float s[128];
  __shared__ unsigned long long bar;
  start(&bar, Good ? 128 : 64);
  s[T] = x[AT];
  if (Good || T < 64) PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(&bar)));
  await(&bar, 0);
  y[AT] = s[127 - T];
}
PAIR(shared_race__mbarrier_not_yet_initialised) {
  __shared__ float s[128];
  __shared__ unsigned long long bar;
  if (T == 0) PTX("mbarrier.init.shared.b64 [%0], 128;", "r"(shared(&bar)));
  if (Good) __syncthreads();
  s[T] = x[AT];
  PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(&bar)));
  await(&bar, 0);
  y[AT] = s[127 - T];
}
PAIR(async_not_awaited__bulk_source_reused) {
  __shared__ __align__(128) float s[128];
  ROLLED for (int i = 0; i < n; ++i) {
    s[T] = x[128 * i + T];
    PTX("fence.proxy.async.shared::cta;");
    __syncthreads();
    if (T == 0) {
      send(y + 128 * i, s);
      if (Good) PTX("cp.async.bulk.wait_group.read 0;");
    }
    __syncthreads();
  }
  if (T == 0) PTX("cp.async.bulk.wait_group 0;");
}
PAIR(proxy_fence__none) {
  __shared__ __align__(128) float s[128];
  s[T] = x[AT];
  Good ? ({ PTX("fence.proxy.async.shared::cta;"); }) : __threadfence();
  __syncthreads();
  if (T == 0) {
    send(y, s);
    PTX("cp.async.bulk.wait_group 0;");
  }
}
PAIR(proxy_fence__before_the_store) {
  __shared__ __align__(128) float s[128];
  if (!Good) PTX("fence.proxy.async.shared::cta;");
  s[T] = x[AT];
  if (Good) PTX("fence.proxy.async.shared::cta;");
  __syncthreads();
  if (T == 0) {
    send(y, s);
    PTX("cp.async.bulk.wait_group 0;");
  }
}
PAIR(proxy_fence__for_global_memory) {
  __shared__ __align__(128) float s[128];
  s[T] = x[AT];
  if (Good) PTX("fence.proxy.async;");
  if (!Good) PTX("fence.proxy.async.global;");
  __syncthreads();
  if (T == 0) {
    send(y, s);
    PTX("cp.async.bulk.wait_group 0;");
  }
}
PAIR(shared_race__bulk_store_too_early) {
  __shared__ __align__(128) float s[128];
  s[T] = x[AT];
  PTX("fence.proxy.async.shared::cta;");
  if (Good) __syncthreads();
  if (T == 0) {
    send(y, s);
    PTX("cp.async.bulk.wait_group 0;");
  }
}
PAIR(shared_race__another_blocks_memory) {
  __shared__ float s[128];
  auto cluster = cg::this_cluster();
  s[T] = x[AT];
  Good ? cluster.sync() : __syncthreads();
  y[AT] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[T];
  cluster.sync();
}
PAIR(shared_race__another_blocks_bins) {
  __shared__ int bins[128];
  auto cluster = cg::this_cluster();
  bins[T] = 0;
  Good ? cluster.sync() : __syncthreads();
  atomicAdd(cluster.map_shared_rank(bins, 0) + T, keys[AT]);
  cluster.sync();
  y[AT] = bins[T];
}
PAIR(load_before_wait__early) {
  if (Good) cudaGridDependencySynchronize();
  float v = x[AT];
  if (!Good) cudaGridDependencySynchronize();
  y[AT] = 2 * v;
}
PAIR(load_before_wait__one_warp_waits) {
  if (T == 0) cudaGridDependencySynchronize();
  if (Good) __syncthreads();
  y[AT] = 2 * x[AT];
}
#endif

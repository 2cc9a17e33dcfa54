// Each fault comes as NAME_bad, with a healthy twin NAME_good. All run as two blocks of 128 threads,
// on an output of 1,024 zeros and an input of 1,024 different numbers.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include "twins.cuh"

#define ZEROED(s, n)                              \
  __shared__ alignas(1024) int s[n];              \
  for (int i = T; i < n; i += 128) s[i] = 0;      \
  __syncthreads()
#define OPAQUE() PTX("" ::)

TWINS(read_after_write) {
  ZEROED(s, 128);
  s[T] = x[I];
  if (OK) __syncthreads();
  y[I] = s[127 - T];
}

TWINS(write_after_read) {
  ZEROED(s, 128);
  y[I] = s[(T + 32) % 128];
  if (OK) __syncthreads();
  s[T] = x[I];
  __syncthreads();
  y[I] += s[T ^ 1];
}

TWINS(lanes) {
  ZEROED(s, 128);
  s[T] = x[I];
  if (OK) __syncwarp();
  y[I] = s[T ^ 1];
}

TWINS(half_warps_read_one_row) {
  ZEROED(s, 64);
  y[I] = s[T / 32 * 16 + T % 16];
  if (OK) __syncwarp();
  if (T % 32 < 16) s[T / 32 * 16 + T % 16] = x[I];
  __syncthreads();
  y[I] += s[T % 64];
}

TWINS(tile_too_narrow) {
  ZEROED(s, 128);
  s[T] = x[I];
  __syncwarp(0xffff << (T & 16));
  y[I] = s[T ^ (OK ? 8 : 16)];
}

TWINS(same_value) {
  ZEROED(s, 128);
  s[min(T % 32, 5)] = OK ? x[min(T % 32, 5)] : x[T];
  OPAQUE();
  y[I] = s[min(T % 32, 5)];
}

TWINS(neighbouring_bytes) {
  __shared__ volatile char s[128];
  s[OK ? T * 37 % 128 : T * 37 % 127] = x[I];
  __syncthreads();
  y[I] = s[T % 127];
}

TWINS(named_barrier) {
  ZEROED(s, 128);
  if (T < 32) s[T] = x[I];
  if (T < 64) PTX("bar.sync 1, 64;" ::);
  else PTX("bar.sync 2, 64;" ::);
  y[I] = T / 32 == (OK ? 1 : 2) ? s[T % 32] : 0;
}

TWINS(arrive_does_not_wait) {
  ZEROED(s, 128);
  s[T] = x[I];
  if (T < 64) PTX("bar.arrive 1, 128;" ::);
  else PTX("bar.sync 1, 128;" ::);
  if ((T < 64) != OK) y[I] = s[T ^ 64];
}

TWINS(atomic_against_plain) {
  ZEROED(s, 4);
  atomicAdd(s + T % 4, x[I]);
  if (OK) __syncthreads();
  y[I] = s[T % 4];
}

TWINS(global_update) {
  if (OK) atomicAdd(y + T, x[I]);
  else y[T] += x[I];
}

TWINS(block_scope_atomic) { atomicAdd_block(y + (OK ? blockIdx.x : 0), x[I]); }

TWINS(swap_loop) {
  int old = *y, seen;
  if (OK) do old = atomicCAS(y, seen = old, max(old, x[I])); while (old != seen);
  else *y = max(old, x[I]);
}

template <bool ACQUIRES, bool RELEASES> __device__ void locked(int* y, const int* x) {
  if (T % 16) return;
  while (atomicCAS(y, 0, 1)) {}
  if (ACQUIRES) __threadfence();
  y[1] += x[I];
  if (RELEASES) __threadfence();
  atomicExch(y, 0);
}
TWINS(lock_acquire) { locked<OK, true>(y, x); }
TWINS(lock_release) { locked<true, OK>(y, x); }

TWINS(last_block) {
  __shared__ bool is_last;
  y[1 + I] = x[I];
  if (OK) __threadfence();
  else __threadfence_block();
  __syncthreads();
  if (T == 0) is_last = atomicAdd(y, 1) == 1, __threadfence();
  __syncthreads();
  if (is_last) y[512 + T] = y[1 + T] + y[129 + T];
}

TWINS(shared_flag) {
  ZEROED(s, 2);
  volatile int* v = s;
  if (T == 0) {
    v[1] = x[5];
    if (OK) __threadfence_block();
    v[0] = 1;
  } else if (T == 64) {
    while (!v[0]) {}
    __threadfence_block();
    y[I] = v[1];
  }
}

TWINS(unwritten_shared) {
  __shared__ int s[128];
  if (OK || T < 100) s[T] = x[I];
  __syncthreads();
  y[I] = s[127 - T] * 3 + 1;
}

TWINS(padding_is_discarded) {
  __shared__ uchar4 s[128];
  __shared__ volatile unsigned copy[128];
  s[T].x = s[T].y = s[T].z = x[I];
  __syncthreads();
  copy[T] = ((volatile unsigned*)s)[127 - T];
  y[I] = __shfl_xor_sync(~0u, copy[T], 1) & (x[0] | (OK ? 0xffffff : -1));
}

// The slow path of 0 / 0 makes its NaN from a constant, so only its branches depend on the operands.
TWINS(quotient_is_discarded) {
  __shared__ float s[128];
  if (T < 100) s[T] = x[I] + 1;
  __syncthreads();
  float v = ((volatile float*)s)[T];
  float ratio = __shfl_xor_sync(~0u, v / ((volatile float*)s)[T ^ 1], 1);
  if (!OK || T < 100) y[I] = __float_as_int(ratio);
}

TWINS(roots_are_discarded) {
  __shared__ float s[128];
  if (T < 100) s[T] = x[I];
  __syncthreads();
  float root = __shfl_xor_sync(~0u, sqrtf(s[T]) + float(1.0 / sqrt(s[T] + 1.0)), 1);
  if (!OK || T < 100) y[I] = root;
}

TWINS(unwritten_in_an_atomic) {
  __shared__ float s[128];
  if (OK || T < 100) s[T] = x[I];
  __syncthreads();
  atomicAdd((float*)y, ((volatile float*)s)[T]);
}

TWINS(half_is_discarded) {
  __shared__ __half2 s[128];
  s[T].x = x[I];
  __syncthreads();
  __half2 square = __hmul2(s[127 - T], s[127 - T]);
  y[I] = OK ? square.x : square.y;
}

TWINS(unwritten_local_address) {
  int table[8];
  for (int i = 0; i < (OK ? 8 : 6); i++) table[(i + x[0]) % 8] = i;
  y[I] = x[table[T % 8] & 7];
}

TWINS(unwritten_branch) {
  __shared__ volatile int s;
  if (OK && T == 0) s = 1;
  __syncthreads();
  if (s == 1) y[I] = x[I];
}

TWINS(bit_fields) {
  __shared__ struct { unsigned low : 3, high : 3; } s[128];
  s[T].low = x[I];
  __syncthreads();
  y[I] = OK ? s[127 - T].low : s[127 - T].high;
}

TWINS(unwritten_register) {
  int loaded;
  asm("{.reg .pred p; setp.lt.u32 p, %1, 100; @p ld.global.b32 %0, [%2];}" : "=r"(loaded) : "r"(T), "l"(x + I));
  y[I] = OK && T >= 100 ? 0 : loaded;
}

TWINS(next_array) {
  __shared__ int first[128], second[128];
  first[T] = second[T] = x[I];
  __syncthreads();
  y[I] = first[OK ? T ^ 1 : T + 1] + second[T ^ 2];
}

TWINS(next_local_array) {
  int first[40], second[40];
  for (int i = 0; i < x[OK ? 40 : 41]; i++) first[i] = x[i], second[i % 40] = x[I + i];
  y[I] = first[T % 40] + second[T / 4];
}

TWINS(either_array) {
  __shared__ int first[128], second[128], third[128];
  first[T] = second[T] = third[T] = x[I];
  __syncthreads();
  int* chosen = x[I] % 2 ? second : first;
  y[I] = chosen[OK ? T ^ 1 : T + 1] + third[T ^ 2];
}

TWINS(below_shared) {
  ZEROED(s, 128);
  y[I] = OK && T == 0 ? 0 : s[(int)T - 1];
}

TWINS(member_mask) { y[I] = __shfl_sync(OK ? ~0u : 0xffff, x[I], 0); }

TWINS(shuffle_from_exited) {
  if (T >= 100) return;
  int next = __shfl_down_sync(~0u, x[I], 1);
  y[I] = OK && T == 99 ? 0 : next;
}

TWINS(skipped_barrier) {
  if (OK && T >= 64) return;
  if (T < x[64]) __syncthreads();
  y[I] = 1;
}

TWINS(one_barrier_behind) {
  if (OK || T < x[64]) __syncthreads();
  if (T == 0) y[I] = 1;
  __syncthreads();
  if (T == 0) y[I + 1] = 2;
}

TWINS(divided_warp) {
  if (T % 2) {
    y[I] = 1;
    if (OK) PTX("barrier.sync 0;" ::);
    else __syncthreads();
    y[256 + I] = x[I];
  } else {
    if (OK) PTX("barrier.sync 0;" ::);
    else __syncthreads();
    atomicAdd(y + 1000, x[I]);
  }
}

TWINS(uneven_trips) {
  for (int i = T; i < (OK ? 256 : 200); i += x[128]) {
    y[blockIdx.x * 256 + i] = i;
    __syncthreads();
  }
}

#if __CUDA_ARCH__ >= 800
__device__ void copy_async(int* to, const int* from) { PTX("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::SMEM(to), "l"(from)); }
__device__ void init(void* barrier, int count) { PTX("mbarrier.init.shared.b64 [%0], %1;" ::SMEM(barrier), "r"(count)); }
__device__ void arrive(void* barrier) { PTX("mbarrier.arrive.shared.b64 _, [%0];" ::SMEM(barrier)); }
__device__ void wait(void* barrier, int parity) {
  PTX("{.reg .pred p; L: mbarrier.test_wait.parity.shared.b64 p, [%0], %1; @!p bra L;}" ::SMEM(barrier), "r"(parity));
}

TWINS(copy_wait_too_lax) {
  ZEROED(s, 256);
  copy_async(s + T, x + I);
  copy_async(s + 128 + T, x + I);
  PTX("cp.async.wait_group 1;" ::);
  y[I] = s[OK ? T : 128 + T];
}

TWINS(copy_committed_by_some_lanes) {
  ZEROED(s, 128);
  PTX("cp.async.ca.shared.global [%0], [%1], 4;" ::SMEM(s + T), "l"(x + I));
  if (OK || T % 32 < 16) PTX("cp.async.commit_group;" ::);
  PTX("cp.async.wait_group 0;" ::);
  y[I] = s[T];
}

// A lane that skips an empty group has one group fewer, so its wait leaves the copy pending.
TWINS(empty_group_of_some_lanes) {
  ZEROED(s, 128);
  copy_async(s + T, x + I);
  if (T % 32 < 16) PTX("cp.async.commit_group;" ::);
  PTX("cp.async.wait_group 1;" ::);
  if (!OK || T % 32 < 16) y[I] = s[T];
}

TWINS(copy_of_another_thread) {
  ZEROED(s, 128);
  copy_async(s + T, x + I);
  if (!OK) __syncthreads();
  PTX("cp.async.wait_group 0;" ::);
  if (OK) __syncthreads();
  y[I] = s[T ^ 1];
}

TWINS(mbarrier_count) {
  __shared__ long long barrier;
  if (T == 0) init(&barrier, OK ? 128 : 96);
  ZEROED(s, 128);
  s[T] = x[I];
  arrive(&barrier);
  wait(&barrier, 0);
  y[I] = s[127 - T];
}

TWINS(mbarrier_initialised_late) {
  __shared__ long long barrier;
  if (T == 0) init(&barrier, 128);
  if (OK) __syncthreads();
  arrive(&barrier);
  wait(&barrier, 0);
}

TWINS(mbarrier_tested_early) {
  __shared__ long long barrier;
  if (T == 0) init(&barrier, 1), arrive(&barrier);
  if (OK) __syncthreads();
  wait(&barrier, 0);
}

TWINS(product_of_unwritten_rows) {
  __shared__ int s[4][128];
  for (int word = 0; word < 4; word += 2) s[word][T] = 0;
  OPAQUE();
  float d[4];
  PTX("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%8}, {%9,%9,%9,%9};"
      : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) : "r"(s[0][T]), "r"(s[1][T]), "r"(s[2][T]), "r"(s[3][T]), "r"(x[I]), "f"(0.f));
  y[I] = d[OK ? 1 : 2];
}
#endif

#if __CUDA_ARCH__ >= 900
__device__ void fence_proxy() { PTX("fence.proxy.async;" ::); }

TWINS(bulk_load_not_awaited) {
  __shared__ long long barrier;
  __shared__ alignas(16) int s[128];
  if (T == 0) {
    init(&barrier, 1), fence_proxy();
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 512;" ::SMEM(&barrier));
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 512, [%2];" ::SMEM(s), "l"(x), SMEM(&barrier));
  }
  __syncthreads();
  if (OK || T < 32) wait(&barrier, 0);
  y[I] = s[T];
}

template <bool FENCES, int UNAWAITED = -1> __device__ void bulk_store(int* y, const int* x) {
  __shared__ alignas(16) int s[128];
  for (int round = 0; round < 2; round++) {
    s[T] = x[I] + round;
    if (FENCES) fence_proxy();
    __syncthreads();
    if (T == 0) {
      PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512; cp.async.bulk.commit_group;" ::"l"(y + 256 * round + I), SMEM(s));
      if (round != UNAWAITED) PTX("cp.async.bulk.wait_group.read 0;" ::);
    }
    __syncthreads();
  }
}
TWINS(no_proxy_fence) { bulk_store<OK>(y, x); }
TWINS(bulk_source_reused) { bulk_store<true, OK ? -1 : 0>(y, x); }
TWINS(exit_in_flight) { bulk_store<true, OK ? -1 : 1>(y, x); }

TWINS(cluster) {
  auto cluster = cooperative_groups::this_cluster();
  ZEROED(s, 128);
  cluster.sync();
  s[T] = x[I];
  if (OK) cluster.sync();
  else __syncthreads();
  y[I] = *cluster.map_shared_rank(s + T, 1 - cluster.block_rank());
  cluster.sync();
}

TWINS(cluster_relaxed) {
  auto cluster = cooperative_groups::this_cluster();
  __shared__ int s[128];
  s[T] = x[I];
  if (OK) {
    __syncthreads();
    if (T == 0) PTX("fence.acq_rel.cluster;" ::);
  }
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::);
  if (cluster.block_rank()) y[I] = *cluster.map_shared_rank(s + T, 0);
  if (OK) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::);
  else cluster.sync();
}

TWINS(cluster_arrival_for_one_block) {
  auto cluster = cooperative_groups::this_cluster();
  __shared__ int s[128];
  __shared__ unsigned long long barrier;
  if (T == 0) PTX("mbarrier.init.shared.b64 [%0], 128; fence.mbarrier_init.release.cluster;" ::SMEM(&barrier));
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::);
  unsigned remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : SMEM(&barrier), "r"(1 - cluster.block_rank()));
  *cluster.map_shared_rank(s + T, 1 - cluster.block_rank()) = x[I];
  if (OK) PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(remote));
  else PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote));
  wait(&barrier, 0);
  y[I] = s[T];
  cluster.sync();
}

template <bool HAS_STARTED, bool STAYS> __device__ void visit(int* y, const int* x) {
  auto cluster = cooperative_groups::this_cluster();
  __shared__ int s[128];
  if (HAS_STARTED) cluster.sync();
  *cluster.map_shared_rank(s + T, 1 - cluster.block_rank()) = x[I];
  cluster.sync();
  y[I] = *cluster.map_shared_rank(s + T, 1 - cluster.block_rank());
  if (STAYS) cluster.sync();
}
TWINS(cluster_not_started) { visit<OK, true>(y, x); }
TWINS(cluster_exited) { visit<true, OK>(y, x); }
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
TWINS(wgmma_not_awaited) {
  ZEROED(s, 1024);
  fence_proxy();
  __syncthreads();
  float d[4];
  unsigned long long tile = __cvta_generic_to_shared(s) >> 4 | 8 << 16 | 16ull << 32;
  PTX("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;"
      : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) : "l"(tile));
  if (!OK) s[T] = x[I];
  PTX("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) :);
  if (OK) s[T] = x[I];
  y[I] = d[0] + d[3];
}
#endif

// Each name ends with the verdicts of member-mask: without a block, and with one of 128 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(int* y, const int* x, int n)
#define MINE x[threadIdx.x]
#define LANE (threadIdx.x % 32)

KERNEL(last_lane_as_mask__fail__fail) { y[threadIdx.x] = __shfl_sync(31, MINE, 0); }
KERNEL(count_as_mask__fail__fail) { y[threadIdx.x] = __shfl_xor_sync(32, MINE, 1); }
KERNEL(missing_digit__fail__fail) { y[threadIdx.x] = __ballot_sync(0xfffffff, MINE > 3); }
KERNEL(quarter_of_a_warp__skipped__fail) { y[threadIdx.x] = __reduce_add_sync(0xff, MINE); }

KERNEL(in_a_loop__fail__fail) {
  int sum = 0;
  for (int row = threadIdx.x / 32; row < n; row += 4) sum += __shfl_sync(0x1f, x[row * 32 + LANE], 0);
  y[threadIdx.x] = sum;
}

KERNEL(sync_of_half_a_warp__skipped__fail) {
  __shared__ int tile[1024];
  tile[threadIdx.x] = MINE;
  __syncwarp(0xffff);
  y[threadIdx.x] = tile[threadIdx.x ^ 1];
}

KERNEL(halves_with_the_masks_of_quarters__skipped__fail) {
  y[threadIdx.x] = __shfl_sync(0xffu << (threadIdx.x & 16), MINE, 0, 16);
}

KERNEL(first_warp_only_by_its_lanes__fail__fail) {
  if (threadIdx.x < 32) y[threadIdx.x] = __shfl_down_sync(0x7fffffff, MINE, 1);
}

KERNEL(whole_warp__pass__pass) { y[threadIdx.x] = __shfl_sync(~0u, MINE, 0); }

KERNEL(halves__pass__pass) {
  y[threadIdx.x] = __shfl_sync(0xffffu << (threadIdx.x & 16), MINE, 0, 16);
}

KERNEL(five_lanes_in_a_branch__pass__pass) {
  if (LANE < 5) y[threadIdx.x] = __shfl_sync(0x1f, MINE, 0);
}

KERNEL(tiles__pass__pass) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  y[threadIdx.x] = cg::reduce(tile, tile.shfl(MINE, 1), cg::plus<int>());
}

KERNEL(active_lanes__pass__pass) {
  if (MINE > 0) y[threadIdx.x] = __shfl_sync(__activemask(), MINE, n);
}

KERNEL(matching_lanes__pass__pass) {
  y[threadIdx.x] = __reduce_max_sync(__match_any_sync(~0u, MINE % 4), MINE);
}

KERNEL(bound_from_the_run__skipped__skipped) {
  if (LANE < n) y[threadIdx.x] = __shfl_sync(0x1f, MINE, 0);
}

KERNEL(mask_from_the_run__skipped__skipped) { y[threadIdx.x] = __shfl_sync(n, MINE, 0); }

KERNEL(empty_mask__fail__fail) { y[threadIdx.x] = __shfl_sync(0, MINE, 0); }

KERNEL(sync_with_a_lost_factor__skipped__fail) {
  y[threadIdx.x] = 1;
  __syncwarp(0xffffu << LANE / 16);
  y[threadIdx.x ^ 1]++;
}

KERNEL(scan_inside_its_guard__skipped__skipped) {
  int v = MINE;
#pragma unroll
  for (int d = 1; d < 32; d *= 2)
    if (LANE >= d) v += __shfl_up_sync(~0u, v, d);
  y[threadIdx.x] = v;
}

template <class Count> __device__ void second_stage(int* y, const int* x, Count warps, unsigned mask) {
  __shared__ int total;
  if (threadIdx.x < warps) {
    int v = MINE;
    v += __shfl_down_sync(mask, v, 2);
    v += __shfl_down_sync(mask, v, 1);
    if (threadIdx.x == 0) total = v;
  }
  __syncthreads();
  y[threadIdx.x] = total;
}

KERNEL(four_lanes_before_a_barrier__fail__fail) { second_stage(y, x, 4, ~0u); }
KERNEL(a_lane_for_each_warp__skipped__fail) { second_stage(y, x, blockDim.x / 32, ~0u); }
KERNEL(four_lanes_with_their_mask__pass__pass) { second_stage(y, x, 4, 0xf); }
KERNEL(first_warp_before_a_barrier__pass__pass) { second_stage(y, x, 32, ~0u); }

KERNEL(a_vote_after_others_exit__pass__pass) {
  if (LANE >= 8) return;
  y[threadIdx.x] = __ballot_sync(~0u, MINE > 0);
}

KERNEL(a_shuffle_after_a_bound__skipped__skipped) {
  if (threadIdx.x >= n) return;
  y[threadIdx.x] = __shfl_down_sync(~0u, MINE, 1);
}

KERNEL(a_shuffle_after_a_bound_on_warps__pass__pass) {
  if (threadIdx.x / 32 >= n) return;
  y[threadIdx.x] = __shfl_down_sync(~0u, MINE, 1);
}

KERNEL(one_on_each_side__pass__pass) {
  int v = MINE;
  for (int i = 0; i < n; i++) {
    if (LANE < 16) v = __shfl_xor_sync(~0u, v + x[i], 16);
    else v = __shfl_xor_sync(~0u, v * y[v], 16) ^ x[v];
    __syncthreads();
  }
  y[threadIdx.x] = v;
}

KERNEL(lanes_make_different_trips__skipped__skipped) {
#pragma unroll 1
  for (int i = threadIdx.x; i < 1000; i += blockDim.x) y[i] = __ballot_sync(~0u, x[i] > 0);
  __syncthreads();
  y[threadIdx.x]++;
}

KERNEL(guard_that_may_be_the_block__skipped__fail) { second_stage(y, x, 48, ~0u); }

// Each half of a warp synchronises alone. A lane then reads its own half's word, or the other's.
#include <cooperative_groups.h>
using namespace cooperative_groups;

#define KERNEL(name, sync, partner)             \
  extern "C" __global__ void name(float* x) {   \
    __shared__ float s[128];                    \
    s[threadIdx.x] = x[threadIdx.x];            \
    sync;                                       \
    x[threadIdx.x] = s[threadIdx.x ^ partner];  \
  }
#define BY_A_MASK __syncwarp(0xffffu << (threadIdx.x & 16))
#define BY_A_TILE tiled_partition<16>(this_thread_block()).sync()

KERNEL(across_by_a_mask, BY_A_MASK, 16)
KERNEL(across_by_a_tile, BY_A_TILE, 16)
KERNEL(within_by_a_mask, BY_A_MASK, 8)
KERNEL(within_by_a_tile, BY_A_TILE, 8)

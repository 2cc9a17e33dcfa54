// Asynchronous copies, mbarriers and clusters.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#define KERNEL extern "C" __global__ void
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")
#define T threadIdx.x
namespace cg = cooperative_groups;

__device__ unsigned smem(const void* p) { return __cvta_generic_to_shared(p); }

__device__ void init(unsigned barrier, unsigned count) {
  PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count));
}

__device__ void wait(unsigned barrier, unsigned parity) {
  PTX("{.reg .pred p; L: mbarrier.test_wait.parity.shared.b64 p, [%0], %1; @!p bra L;}" ::"r"(barrier), "r"(parity));
}

template <int SIZE>
__device__ void copy_some(char* to, const char* from, int read) {
  PTX("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(smem(to)), "l"(from), "n"(SIZE), "r"(read));
}

// Thread t copies 16 bytes of which it reads t % 17, then 8 and 4 likewise.
KERNEL zero_fill(char* out, const char* in) {
  __shared__ alignas(16) char tile[32][32];
  __shared__ unsigned long long barrier;
  if (T == 0) init(smem(&barrier), 64);
  __syncthreads();
  copy_some<16>(tile[T], in + 32 * T, T % 17);
  copy_some<8>(tile[T] + 16, in + 32 * T + 16, T % 9);
  PTX("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(smem(&barrier)));
  copy_some<4>(tile[T] + 24, in + 32 * T + 24, T % 5);
  copy_some<4>(tile[T] + 28, in + 32 * T + 28, 4);
  PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(smem(&barrier)));
  PTX("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(smem(&barrier)));
  wait(smem(&barrier), 0);
  for (int i = 0; i < 32; i++) out[32 * i + T] = tile[i][T];
}

// In each round one more warp drops out. Each thread sums what its neighbour warp wrote.
KERNEL phases(int* out) {
  __shared__ int values[4][128];
  __shared__ unsigned long long barrier;
  if (T == 0) init(smem(&barrier), 128);
  __syncthreads();
  for (int round = 0; round < 4; round++) {
    values[round][T] = T * (round + 1);
    unsigned long long token;
    if (T / 32 == 3 - round) {
      PTX("mbarrier.arrive_drop.shared.b64 %0, [%1];" : "=l"(token) : "r"(smem(&barrier)));
      return;
    }
    PTX("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(token) : "r"(smem(&barrier)));
    PTX("{.reg .pred p; L: mbarrier.test_wait.shared.b64 p, [%0], %1; @!p bra L;}" ::"r"(smem(&barrier)), "l"(token));
    out[T] += values[round][T + 32];
  }
}

KERNEL wide_tiles(int* out) {
  auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  out[T] = cg::reduce(tile, (int)T, cg::plus<int>());
}

KERNEL whole_grid(int* out) {
  out[blockIdx.x] = blockIdx.x + 1;
  cg::this_grid().sync();
  out[gridDim.x + blockIdx.x] = out[gridDim.x - 1 - blockIdx.x];
}

#if __CUDA_ARCH__ >= 900
__device__ void expect(unsigned barrier, unsigned bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes));
}

__device__ unsigned in_block(unsigned address, unsigned rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

__device__ void publish() { PTX("fence.proxy.async;" ::); }
__device__ void drain() { PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::); }

KERNEL neighbours(int* out) {
  __shared__ int value, total;
  auto cluster = cg::this_cluster();
  dim3 at = cluster.block_index();
  int block = blockIdx.x + gridDim.x * blockIdx.y;
  if (T == 0) value = block, total = 0;
  cluster.sync();
  int next = *cluster.map_shared_rank(&value, (cluster.block_rank() + 1) % cluster.num_blocks());
  atomicAdd(cluster.map_shared_rank(&total, 0), block);
  cluster.sync();
  if (T == 0) out[3 * block] = next, out[3 * block + 1] = total, out[3 * block + 2] = at.x + 10 * at.y;
}

// Block 0 multicasts 256 ints. Each block passes them to the other with additions, and adds to `out`.
KERNEL __cluster_dims__(2) bulk(int* out, const int* in) {
  __shared__ alignas(16) int first[256], second[256], extra[32];
  __shared__ unsigned long long barriers[2];
  auto cluster = cg::this_cluster();
  unsigned loaded = smem(barriers), passed = smem(barriers + 1), other = 1 - cluster.block_rank();
  if (T == 0) init(loaded, 1), init(passed, 1), expect(loaded, 1024), expect(passed, 1024 + 128);
  publish();
  cluster.sync();
  if (T == 0 && other)
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 1024, [%2], 3;" ::"r"(smem(first)), "l"(in), "r"(loaded));
  wait(loaded, 0);
  PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(in_block(smem(extra + T), other)), "r"(T + other), "r"(in_block(passed, other)));
  if (T == 0)
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 1024, [%2];" ::"r"(in_block(smem(second), other)), "r"(smem(first)), "r"(in_block(passed, other)));
  wait(passed, 0);
  second[T] += extra[T];
  publish();
  cluster.sync();
  if (T == 0) {
    PTX("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 1024;" ::"l"(out), "r"(smem(second)));
    drain();
  }
}

struct alignas(64) Map {
  char bytes[128];
};
constexpr int TILE = 4096;

// Loads one box, and writes all of the tile out as it lies in shared memory.
KERNEL load_box(char* out, const __grid_constant__ Map map, int3 at, int bytes) {
  __shared__ alignas(1024) char tile[TILE];
  __shared__ unsigned long long barrier;
  for (int i = T; i < TILE; i += 32) tile[i] = 0x55;
  if (T == 0) init(smem(&barrier), 1), expect(smem(&barrier), bytes);
  publish();
  __syncthreads();
  if (T == 0)
    PTX("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(smem(tile)), "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(smem(&barrier)));
  wait(smem(&barrier), 0);
  for (int i = T; i < TILE; i += 32) out[i] = tile[i];
}

KERNEL store_box(const char* in, const __grid_constant__ Map map, int3 at, int how) {
  __shared__ alignas(1024) char tile[TILE];
  for (int i = T; i < TILE; i += 32) tile[i] = in[i];
  publish();
  __syncthreads();
#define BOX(NAME) PTX(NAME " [%1, {%2, %3, %4}], [%0];" ::"r"(smem(tile)), "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z))
  if (T == 0 && how == 0) BOX("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group");
  if (T == 0 && how == 1) BOX("cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group");
  if (T == 0 && how == 2) BOX("cp.reduce.async.bulk.tensor.3d.global.shared::cta.max.bulk_group");
  drain();
}
#endif

// What the forms of `sassprobe conform` leave out: faults, waits, and WMMA's loads and stores.
#include <mma.h>

using namespace nvcuda;
#define KERNEL extern "C" __global__ void

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

KERNEL load_matrix(unsigned* out, int lanes, int last_row) {
  __shared__ uint4 rows[8];
  rows[threadIdx.x % 8] = {threadIdx.x % 8, 0, 0, 0};
  __syncwarp();
  // Only eight lanes give an address.
  unsigned address = threadIdx.x < 7 ? 16 * threadIdx.x : threadIdx.x == 7 ? last_row : 1 << 20;
  if (threadIdx.x < lanes)
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                 : "=r"(out[threadIdx.x])
                 : "r"(shared_address(rows) + address));
}

KERNEL sparse_tf32(float* out, unsigned metadata) {
  float d[4] = {};
  asm("mma.sp.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %4}, {%4, %4}, {%0, %1, %2, %3}, %5, 0;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(__float_as_uint(1)), "r"(metadata));
  out[threadIdx.x] = d[0];
}

// The first thread clears the tile as soon as its own wait is over, as CUTLASS frees a stage.
KERNEL release_after_wait(float* out, unsigned long long stride) {
  __shared__ __align__(128) unsigned tile[512];
  for (int word = threadIdx.x; word < 512; word += 128) tile[word] = 0x3c003c00;
  asm volatile("fence.proxy.async;");
  __syncthreads();
  unsigned long long descriptor = shared_address(tile) >> 4 | 8 << 16 | stride >> 4 << 32;
  float d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 "
               "{%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
               "wgmma.commit_group.sync.aligned;"
               "wgmma.wait_group.sync.aligned 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "l"(descriptor)
               : "memory");
  if (threadIdx.x % 96 == 0)
    for (int word = 0; word < 512; word++) ((volatile unsigned*)tile)[word] = 0;
  out[threadIdx.x] = d[0];
}

KERNEL commit_nothing(int* out) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  out[threadIdx.x] = 1;
}

// c = a @ b, for 32 by 16 and 16 by 8.
KERNEL wmma_product(const half* a, const half* b, float* c) {
  __shared__ __align__(32) half staged[32 * 16];
  for (int place = threadIdx.x; place < 32 * 16; place += 32) staged[place] = a[place];
  __syncwarp();
  wmma::fragment<wmma::matrix_a, 32, 8, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 32, 8, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 32, 8, 16, float> sum;
  wmma::fill_fragment(sum, 0);
  wmma::load_matrix_sync(left, staged, 16);
  wmma::load_matrix_sync(right, b, 8);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, 8, wmma::mem_row_major);
}

// Kernels that take each kind of argument.
#include <cstdio>

extern "C" __global__ void scale(float* y, const float* x, float factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = factor * x[i];
}

struct Parameters { char tag; const int* in; short count; int* out; };
extern "C" __global__ void by_struct(Parameters p) {
  if (threadIdx.x < p.count) p.out[threadIdx.x] = p.in[threadIdx.x] + p.tag;
}

extern "C" __global__ void cluster_ranks(unsigned* out) {
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(out[blockIdx.x]));
}

__device__ int calls;
extern "C" __global__ void counts(int* out) { printf("call %d\n", *out = ++calls); }

extern "C" __global__ void traps() { __trap(); }

// Copies the shared memory that one box of 8 by 32 words fills.
struct alignas(64) Map { char bytes[128]; };
static __device__ void load_box(const Map* map, int* out, int row, int column) {
  __shared__ alignas(1024) int box[256];
  __shared__ alignas(8) unsigned long long arrived;
  unsigned to = __cvta_generic_to_shared(box), barrier = __cvta_generic_to_shared(&arrived);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(barrier));
    asm volatile("fence.proxy.async;");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;" ::"r"(barrier));
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(map), "r"(column), "r"(row), "r"(barrier)
        : "memory");
  }
  __syncthreads();
  asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }" ::"r"(barrier)
               : "memory");
  out[threadIdx.x] = box[threadIdx.x];
}
extern "C" __global__ void map_by_value(int* out, const __grid_constant__ Map map, int row, int column) {
  load_box(&map, out, row, column);
}
extern "C" __global__ void map_in_buffer(int* out, const Map* map, int row, int column) {
  load_box(map, out, row, column);
}
struct WithMap { int* out; Map map; int row, column; };
extern "C" __global__ void map_in_struct(const __grid_constant__ WithMap p) {
  load_box(&p.map, p.out, p.row, p.column);
}

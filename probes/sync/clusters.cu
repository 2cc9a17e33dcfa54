// Working with other blocks, kernels and GPUs. Before sm_90, blocks meet only in global memory,
// and kernels only at their boundaries.
// sass: arch sm_90+

// A trap: the default cluster barrier releases and acquires, which costs a GPU-wide fence.
// Cure: `cluster_barrier_relaxed`, where the barrier publishes no writes.
// sass: expect UCGABAR_ARV == 1
// sass: expect UCGABAR_WAIT == 1
// sass: expect MEMBAR.ALL.GPU before UCGABAR_ARV
__global__ void __cluster_dims__(2) cluster_barrier() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// A cluster barrier that publishes no writes: enough to know that the other blocks have started.
// sass: expect UCGABAR_ARV == 1
// sass: expect UCGABAR_WAIT == 1
// sass: forbid MEMBAR
__global__ void __cluster_dims__(2) cluster_barrier_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;");
}

// Read another block's shared memory: a generic load, not LDS. The second barrier keeps it alive.
// sass: expect LD == 1 between UCGABAR_WAIT and UCGABAR_ARV
// sass: forbid LDS
// sass: run clusters.py:swaps_blocks
__global__ void __cluster_dims__(2) cluster_read_neighbour(int* x) {
  __shared__ int tile[32];
  x += 32 * blockIdx.x + threadIdx.x;
  tile[threadIdx.x] = *x;
  __cluster_barrier_arrive(), __cluster_barrier_wait();
  *x = *(int*)__cluster_map_shared_rank(tile + threadIdx.x, __clusterRelativeBlockRank() ^ 1);
  __cluster_barrier_arrive(), __cluster_barrier_wait();
}

// Programmatic dependent launch: wait for the previous kernel's results, and let the next start.
// Kernels overlap only if launched with the programmatic stream serialization attribute.
// sass: expect ACQBULK == 1
// sass: expect PREEXIT == 1
// sass: forbid LDG before ACQBULK
// sass: run clusters.py:doubles
__global__ void dependent_launch(float* x) {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
  x[threadIdx.x] *= 2;
}

// Sum one address over several GPUs, inside the NVLink switch. It takes a multicast address.
// sass: expect LDGMC.ADD.F32 == 1
__global__ void multimem_sum(float* sums, const float* multicast) {
  asm volatile("multimem.ld_reduce.relaxed.sys.global.add.f32 %0, [%1];"
               : "=f"(sums[threadIdx.x]) : "l"(multicast + threadIdx.x) : "memory");
}

// Store a word in another block's shared memory, and count its bytes on an mbarrier there. Both
// addresses come from mapa.
// sass: expect STAS == 1
__device__ void cluster_store_async(unsigned to, unsigned value, unsigned barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
               ::"r"(to), "r"(value), "r"(barrier) : "memory");
}

#if __CUDA_ARCH__ >= 1000
// Take over the work of a block that has not started, as a persistent kernel does. The 16-byte
// answer lands in shared memory, and an mbarrier counts it.
// sass: expect UGETNEXTWORKID == 1 on sm_100+
__device__ void cluster_cancel_launch(unsigned answer, unsigned barrier) {
  asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128"
               " [%0], [%1];" ::"r"(answer), "r"(barrier) : "memory");
}
#endif

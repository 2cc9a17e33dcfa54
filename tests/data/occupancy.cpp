// For each line "SM REGISTERS THREADS SHARED", the resident warps by NVIDIA's own calculator.
#include <cstdio>
#include <cuda/__device/arch_traits.h>

#include "cuda_occupancy.h"

int main() {
  int sm, registers, threads, shared;
  while (std::scanf("%d %d %d %d", &sm, &registers, &threads, &shared) == 4) {
    // sm_101 is sm_110's name before CUDA 13, and only the calculator still knows it.
    const auto traits = cuda::arch_traits_for(cuda::compute_capability{sm == 101 ? 110 : sm});
    cudaOccDeviceProp device;
    device.computeMajor = sm / 10;
    device.computeMinor = sm % 10;
    device.numSms = 1;
    device.warpSize = traits.warp_size;
    device.maxThreadsPerBlock = traits.max_threads_per_block;
    device.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
    device.regsPerBlock = traits.max_registers_per_block;
    device.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
    device.sharedMemPerBlock = traits.max_shared_memory_per_block;
    device.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
    device.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
    device.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;

    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = threads;
    kernel.numRegs = registers;
    kernel.sharedSizeBytes = shared;

    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0)) {
      std::fprintf(stderr, "the calculator refuses sm_%d\n", sm);
      return 1;
    }
    std::printf("%d\n", result.activeBlocksPerMultiprocessor * ((threads + 31) / 32));
  }
}

// Barriers within a block, fences, and waiting for a flag.
// sass: arch sm_75+

// A block-wide barrier that also counts votes, with no shared memory or atomics.
// sass: expect BAR.RED.POPC == 1
// sass: expect B2R.RESULT == 1
__device__ void barrier_count(int* count, bool vote) { *count = __syncthreads_count(vote); }

// Named barriers hand a buffer between warps: signal one without waiting, then wait at another.
// sass: expect BAR.ARV(0x1, 0x40) == 1
// sass: expect BAR.SYNC(0x2, 0x40) == 1
__device__ void barrier_named() { asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory"); }

// A trap: __threadfence is sequentially consistent, more than a flag needs, and invalidates L1.
// Cure: `store_release`, where one flag publishes the writes.
// sass: expect MEMBAR.SC.GPU == 1
// sass: expect ERRBAR after MEMBAR
// sass: expect CGAERRBAR after MEMBAR on sm_90+
// sass: expect CCTL.IVALL after MEMBAR
__device__ void fence_device() { __threadfence(); }

// Order memory within the block only, which leaves L1 alone.
// sass: expect MEMBAR.CTA == 1
// sass: forbid CCTL
__device__ void fence_block() { __threadfence_block(); }

// Publish earlier writes by a flag: a lighter fence than __threadfence, and L1 is kept.
// sass: expect MEMBAR.ALL.GPU before STG
// sass: expect STG.STRONG.GPU == 1
// sass: forbid MEMBAR.SC|CCTL
__device__ void store_release(int* flag, int value) {
  asm volatile("st.release.gpu.global.s32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}

// A trap: every acquire load invalidates L1, so this loop does it on each poll.
// Cure: `spin_with_sleep`.
// sass: expect LDG.STRONG.GPU in loop
// sass: expect CCTL.IVALL in loop
// sass: expect YIELD
__device__ void spin_acquire(const int* flag) {
  for (int set = 0; !set;)
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(set) : "l"(flag) : "memory");
}

// Wait for a flag politely: poll with relaxed loads, sleep in between, and fence once at the end.
// sass: expect NANOSLEEP in loop
// sass: forbid CCTL|MEMBAR in loop
// sass: expect CCTL.IVALL == 1
__device__ void spin_with_sleep(const int* flag) {
  for (int set;; __nanosleep(100)) {
    asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(set) : "l"(flag) : "memory");
    if (set) break;
  }
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

// Arrive at an mbarrier in shared memory, and wait for its phase. It is an atomic and a polled load
// before sm_90. sm_75 has none, so there the whole block must call this.
// sass: expect SYNCS.ARRIVE == 1 on sm_90+
// sass: expect SYNCS.PHASECHK in loop on sm_90+
// sass: expect ATOMS.ARRIVE == 1 on sm_80-sm_89
// sass: expect LDS in loop on sm_80-sm_89
// sass: expect BAR.SYNC == 1 on sm_75
__device__ void mbarrier_arrive_and_wait(unsigned barrier) {
#if __CUDA_ARCH__ >= 800
  asm volatile("{ .reg .b64 phase; .reg .pred done;\n"
               "  mbarrier.arrive.shared.b64 phase, [%0];\n"
               "  retry: mbarrier.test_wait.shared.b64 done, [%0], phase;\n"
               "  @!done bra retry; }" ::"r"(barrier) : "memory");
#else
  __syncthreads();
#endif
}

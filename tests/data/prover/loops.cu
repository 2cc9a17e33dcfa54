// Each claim's name says how it must end: true_ or false_.
__device__ unsigned same(unsigned x) { return x; }

__device__ unsigned counted(unsigned x) {
  unsigned count = 0;
#pragma unroll 1
  while (count < x) asm volatile("add.u32 %0, %0, 1;" : "+r"(count));
  return count;
}

// sass: proves same up to 3 trips
__device__ unsigned true_for_three_trips(unsigned x) { return counted(x); }

// Its loops are too long to follow, and so each input is run.
__device__ unsigned byte(unsigned char x) { return x; }

// sass: proves byte
__device__ unsigned true_by_running(unsigned char x) { return counted(x); }

// sass: proves byte
__device__ unsigned false_by_running(unsigned char x) { return counted(x) % 250; }

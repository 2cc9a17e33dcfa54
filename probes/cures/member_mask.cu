// The cures for member-mask: a mask that does not fit the lanes which run a shuffle or a vote.
// sass: arch sm_90

// A trap: 31 is the last lane's number. As a mask it names five lanes, and the rest are undefined.
// sass: expect SHFL.IDX == 1
// sass: expect MOV(*, 0x1f)|IMAD.MOV(*, *, *, 0x1f)
__global__ void __launch_bounds__(128) mask_of_all_lanes_before(float* y, const float* scales) {
  float scale = threadIdx.x % 32 == 0 ? scales[threadIdx.x / 32] : 0.f;
  y[threadIdx.x] *= __shfl_sync(31, scale, 0);
}

// Give the mask a bit for each lane that runs the instruction. For a whole warp that is 0xffffffff.
// Under a branch, take it from a __ballot_sync of the condition, made before the branch.
// sass: expect SHFL.IDX == 1
// sass: lint member-mask
__global__ void __launch_bounds__(128) mask_of_all_lanes_after(float* y, const float* scales) {
  float scale = threadIdx.x % 32 == 0 ? scales[threadIdx.x / 32] : 0.f;
  y[threadIdx.x] *= __shfl_sync(0xffffffff, scale, 0);
}

// A trap: the first lane skips the shuffle, though the mask names it. The others wait for it there.
// sass: expect SHFL.UP >= 2
// sass: expect BRA.DIV|WARPSYNC
__global__ void __launch_bounds__(128) shuffle_before_branch_before(int* x) {
  int v = x[threadIdx.x];
  if (threadIdx.x % 32 >= 1) v += __shfl_up_sync(0xffffffff, v, 1);
  x[threadIdx.x] = v - __shfl_up_sync(0xffffffff, v, 2);
}

// Have every lane of the mask run the instruction, and put only the use of its result in the
// branch. Or keep it in the branch, with a mask of just the lanes that go there.
// sass: expect SHFL.UP == 2
// sass: forbid BRA.DIV|WARPSYNC
__global__ void __launch_bounds__(128) shuffle_before_branch_after(int* x) {
  int v = x[threadIdx.x], below = __shfl_up_sync(0xffffffff, v, 1);
  if (threadIdx.x % 32 >= 1) v += below;
  x[threadIdx.x] = v - __shfl_up_sync(0xffffffff, v, 2);
}

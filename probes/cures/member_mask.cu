// The cure for member-mask: a lane that runs a shuffle or a vote, and is not in its mask.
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

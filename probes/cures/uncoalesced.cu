// The cure for uncoalesced: the lanes of a warp scatter over many 32-byte sectors. The rules
// look for the mask that shows which bits of the address come from the lane.
// sass: arch sm_90

// A trap: neighbouring lanes take different rows, so a warp touches 32 sectors where 4 would do.
// sass: expect LOP3.LUT(*, *, 0x7c00) == 1
__global__ void __launch_bounds__(1024) lanes_along_rows_before(float (*x)[256]) {
  unsigned row = threadIdx.x % 32, column = threadIdx.x / 32;
  x[row][column] *= 2;
}

// Give neighbouring lanes neighbouring addresses: the last index takes the low bits of threadIdx.x.
// Where one side must go down columns, transpose in shared memory. The results are the same, except
// that a sum of floats rounds differently once several lanes share it.
// sass: expect LOP3.LUT(*, *, 0x7c) == 1
// sass: proves lanes_along_rows_before with problems.py:square_tile
__global__ void __launch_bounds__(1024) lanes_along_rows_after(float (*x)[256]) {
  unsigned row = threadIdx.x / 32, column = threadIdx.x % 32;
  x[row][column] *= 2;
}

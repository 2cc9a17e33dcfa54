// What the 32 lanes of a warp do to memory together: banks in shared memory, sectors in global.
// sass: arch sm_75+

// A trap: a column of a tile 32 floats wide lies in one bank, so reading it is a 32-way conflict.
// Cure: `transpose_tile_padded` or `transpose_tile_swizzled`.
// sass: expect LDS[conflicts == 32] == 1
// sass: block 32,32
// sass: expect STS[conflicts == 1] == 1
__global__ void transpose_tile(float (*x)[32]) {
  __shared__ float tile[32][32];
  tile[threadIdx.y][threadIdx.x] = x[threadIdx.y][threadIdx.x];
  __syncthreads();
  x[threadIdx.y][threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

// Padding each row of a shared tile by one float spreads a column over all banks: no conflicts.
// sass: expect LDS[conflicts == 1] == 1
// sass: block 32,32
// sass: expect STS[conflicts == 1] == 1
__global__ void transpose_tile_padded(float (*x)[32]) {
  __shared__ float tile[32][33];
  tile[threadIdx.y][threadIdx.x] = x[threadIdx.y][threadIdx.x];
  __syncthreads();
  x[threadIdx.y][threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

// An XOR swizzle of the column by the row avoids bank conflicts too, and wastes no shared memory.
// sass: expect LDS[conflicts == 1] == 1
// sass: block 32,32
// sass: expect STS[conflicts == 1] == 1
__global__ void transpose_tile_swizzled(float (*x)[32]) {
  __shared__ float tile[32][32];
  tile[threadIdx.y][threadIdx.x ^ threadIdx.y] = x[threadIdx.y][threadIdx.x];
  __syncthreads();
  x[threadIdx.y][threadIdx.x] = tile[threadIdx.x][threadIdx.y ^ threadIdx.x];
}

// A trap: lanes that go down a column are not coalesced. Each load touches 32 sectors of 32 bytes.
// Cure: `scale_by_rows`.
// sass: expect LDG[sectors == 32] == 1
// sass: block 32,32
// sass: expect STG[sectors == 32] == 1
__global__ void scale_by_columns(float (*x)[32]) { x[threadIdx.x][threadIdx.y] *= 2; }

// Lanes that go along a row are coalesced: a warp's 32 floats fill four sectors.
// sass: expect LDG[sectors == 4] == 1
// sass: block 32,32
// sass: expect STG[sectors == 4] == 1
__global__ void scale_by_rows(float (*x)[32]) { x[threadIdx.y][threadIdx.x] *= 2; }

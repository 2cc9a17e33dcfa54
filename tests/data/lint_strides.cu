// Accesses whose lanes a bound or a run-time stride parts. Each name ends in uncoalesced's verdict.
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void __launch_bounds__(256)

KERNEL block_stride__pass(float* out, const float* x, int n, long pitch) {
  x += blockIdx.x * pitch;
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 256) sum += x[i] * x[i];
  out[threadIdx.x] = sum;
}

KERNEL from_an_offset__pass(float* y, const float* x, int start, int end) {
  for (int i = start + threadIdx.x; i < end; i += 256) y[i] = 2 * x[i];
}

KERNEL warp_for_each_row__pass(float* out, const float* x, int n) {
  x += (size_t)(blockIdx.x * 8 + threadIdx.x / 32) * n;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < n; i += 32) sum += x[i];
  out[threadIdx.x] = sum;
}

KERNEL grid_stride__pass(float* y, const float* x, int n) {
#pragma unroll 4
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) y[i] = 2 * x[i];
}

KERNEL two_rows_in_a_warp__pass(float* y, const float* x, int pitch) {
  y[threadIdx.x] = x[threadIdx.x / 16 * pitch + threadIdx.x % 16];
}

KERNEL a_stride_for_each_lane__skipped(float* y, const float* x, int pitch) {
  y[threadIdx.x] = x[threadIdx.x * pitch];
}

KERNEL each_lane_its_own_trips__skipped(float* x, int n) {
  float* p = x + threadIdx.x;
  float sum = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < n; ++i, p += 256) sum += *p;
  *p = sum;
}

KERNEL block_stride_over_records__fail(float* out, const float* x, int n) {
  float sum = 0;
  for (int i = threadIdx.x; i < n; i += 256) sum += x[32 * i];
  out[threadIdx.x] = sum;
}

KERNEL guarded_steps__pass(float* y, const float* x, int n) {
  int i = threadIdx.x;
  float sum = 0;
  for (int step = 0; step < 4; ++step) {
    if (i < n) sum += x[i], i += 256;
  }
  y[threadIdx.x] = sum;
}

KERNEL wide_counter__pass(float* y, const float* x, long n) {
  for (long i = threadIdx.x; i < n; i += 256) y[i] = 2 * x[i];
}

KERNEL one_lane_with_a_stride__pass(float* y, int pitch) {
  if (threadIdx.x % 32 == 0) y[(threadIdx.x + blockIdx.x) * pitch] = 0;
}

KERNEL lanes_choose_by_their_bits__skipped(float* y, int a, int b, int c, int d, int e) {
  int i = threadIdx.x, lane = threadIdx.x;
  if ((lane & 1) < a) i += 1024;
  if ((lane & 2) < b) i += 2048;
  if ((lane & 4) < c) i += 4096;
  if ((lane & 8) < d) i += 8192;
  y[i] = e;
}

KERNEL lanes_choose_by_data__skipped(float* y, const float* x, int n) {
  int i = threadIdx.x;
#pragma unroll 1
  for (int step = 0; step < n; ++step) {
    if (x[step * 256 + threadIdx.x] > 0) i += 256;
  }
  y[i] = 0;
}

KERNEL whole_records__fail(float* y, const float* x) {
  x += 7 * threadIdx.x;
  y[threadIdx.x] = x[0] * x[1] + x[2] * x[3] + x[4] * x[5] + x[6];
}

// Its atomic's arm for shared memory would have a conflict of two ways, but never runs.
KERNEL generic_atomic__pass(__half2* y, __half2 v) { atomicAdd(y + 2 * threadIdx.x, v); }

KERNEL two_ways__pass(float* y) {
  __shared__ float slots[512];
  slots[2 * threadIdx.x] = y[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = slots[threadIdx.x];
}

KERNEL a_step_for_each_later_lane__skipped(float* y, const float* x, int n) {
  int i = threadIdx.x;
#pragma unroll 1
  for (int step = 0; step < n; ++step) {
    if ((int)threadIdx.x < step) i += 256;
  }
  y[i] = 0;
}

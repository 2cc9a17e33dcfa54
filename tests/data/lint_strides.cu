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

// Flat indices. A name with `dense` passes only for a dense tensor with long rows, and says so.
#define FLAT(T) T i = (T)blockIdx.x * 256 + threadIdx.x

KERNEL pitched_dense__pass(float* y, const float* x, int width, int pitch) {
  FLAT(int);
  y[i] = x[i / width * pitch + i % width];
}

KERNEL any_layout_dense__pass(float* y, const float* x, long width, long s0, long s1) {
  FLAT(long);
  y[i] = x[i / width * s1 + i % width * s0];
}

struct Tensor { unsigned rank, size[12], magic[12], shift[12], stride[12]; };

KERNEL any_rank_dense__pass(float* y, const float* x, Tensor t) {
  FLAT(unsigned);
  unsigned rest = i, offset = 0;
#pragma unroll
  for (int d = 0; d < 12; ++d) {
    if (d == t.rank) break;
    unsigned quotient = (__umulhi(rest, t.magic[d]) + rest) >> t.shift[d];
    offset += (rest - quotient * t.size[d]) * t.stride[d];
    rest = quotient;
  }
  y[i] = x[offset];
}

KERNEL two_strides_dense__pass(float* y, const float* x, int s0, int s1) {
  y[threadIdx.x] = x[threadIdx.x * s0 + blockIdx.x * s1];
}

KERNEL any_type_dense__pass(float* y, const char* x, int size) {
  x += threadIdx.x * size;
  y[threadIdx.x] = size == 1 ? *x : size == 2 ? *(short*)x : *(int*)x;
}

KERNEL constant_width__pass(float* y, const float* x, int pitch) {
  FLAT(int);
  y[i] = x[i / 224 * pitch + i % 224];
}

KERNEL three_channels__pass(float* y, const float* x, int plane) {
  FLAT(unsigned);
  y[i] = x[i % 3 * plane + i / 3];
}

KERNEL flat_transpose__fail(float* y, const float* x, int width, int height) {
  FLAT(int);
  y[i % width * height + i / width] = x[i];
}

KERNEL channels_last__fail(float* y, const float* x, unsigned pixels, unsigned channels) {
  FLAT(unsigned);
  unsigned pixel = i % pixels, channel = i / pixels % channels, image = i / pixels / channels;
  y[i] = x[(image * pixels + pixel) * channels + channel];
}

KERNEL constant_transpose__fail(float* y, const float* x) {
  FLAT(int);
  y[i] = x[i % 1000 * 600 + i / 1000];
}

KERNEL a_column_for_each_block__skipped(float* y, const float* x, int pitch, int s1, int s2) {
  y[threadIdx.x] = x[threadIdx.x * pitch + blockIdx.x + blockIdx.y * s1 + blockIdx.z * s2];
}

KERNEL coordinate_of_records__skipped(float* y, const float* x, int width, int step) {
  FLAT(int);
  y[i] = x[i % width * step * 16];
}

KERNEL gathered_coordinate__skipped(float* y, const float* x, const int* at, int width, int s0, int s1) {
  FLAT(int);
  y[i] = x[i % width * s0 + at[i] * s1];
}

KERNEL stride_around_a_ring__skipped(float* y, const float* x, unsigned step, unsigned n) {
  FLAT(unsigned);
  y[i] = x[i * step % n];
}

KERNEL reversed_bits__skipped(float* y, const float* x, int bits) {
  FLAT(unsigned);
  unsigned reversed = 0;
  for (int bit = 0; bit < bits; ++bit) reversed = 2 * reversed + (i >> bit & 1);
  y[i] = x[reversed];
}

KERNEL reversed_digits__skipped(float* y, const float* x, unsigned base, int digits) {
  FLAT(unsigned);
  unsigned reversed = 0, rest = i;
#pragma unroll 1
  for (int digit = 0; digit < digits; ++digit, rest /= base) reversed = reversed * base + rest % base;
  y[i] = x[reversed];
}

KERNEL hashed__skipped(float* y, const float* x, unsigned n) {
  FLAT(unsigned);
  y[i] = x[__umulhi(i * 2654435761u, n)];
}

// The compiler unrolls its loop, so each thread uses whole sectors, but of a row and not a record.
KERNEL sum_of_each_row__fail(float* y, const float* x, int n) {
  FLAT(int);
  float sum = 0;
  for (int column = 0; column < n; ++column) sum += x[i * n + column];
  y[i] = sum;
}

// The test decides the step, and the step says how often the test parts the lanes.
KERNEL step_chosen_by_its_own_test__skipped(float* y, int n, int trips, int a, int b) {
  int i = threadIdx.x;
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {
    y[i] = 0;
    i += i < n ? a : b;
  }
}

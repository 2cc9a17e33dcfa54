// Kernels for blocks of 128, in which lanes do not go together, or only seem not to.
#define KERNEL extern "C" __global__ void __launch_bounds__(128)
#define T int(threadIdx.x)

// The sign of T - n differs between the lanes below n and the others.
KERNEL sign_trips(float* x, int n) {
  int trips = 3 + ((T - n) >> 31);
  for (int i = 0; i < trips; i++) {
    x[T + 128 * i] = 1;
    __syncthreads();
  }
  x[T + 999] = 1;
}
KERNEL sign_banks(float* x, int n) {
  extern __shared__ float s[];
  x[T] = s[((T - n) >> 31) * -32 + (T & 15)];
}
KERNEL chosen_banks(float* x, int n) {
  extern __shared__ float s[];
  x[T] = s[(T < n ? 32 : 0) + (T & 15)];
}
KERNEL hashed_banks(float* x, unsigned seed) {
  extern __shared__ float s[];
  x[T] = s[(threadIdx.x * 0x9e3779b1u + (seed << 24)) >> 24];
}

// Lanes add different multiples of a row to their index.
KERNEL diagonal(const float* x, float* y, int n) {
  int i = T;
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k < n; k++) {
    sum += x[i];
    if (T < k) i += 1024;
  }
  y[T] = sum;
}
KERNEL own_trips(const float* x, float* y, int n) {
  int i = T;
  float v = n;
#pragma unroll 1
  for (int k = 0; k < T + n; k++, i += 1024) v = v * v + 1;
  y[T] = v + x[i];
}
KERNEL planes(const float* x, float* y, int phase) {
  int i = T;
  if ((T + phase) & 1) i += 4096;
  if ((T + phase) & 2) i += 8192;
  *y = x[i];
}
// Whole rows apart, lanes still keep their banks.
KERNEL rows_apart(float* y, int n) {
  extern __shared__ float s[];
  for (int i = T; i < n; i += 128) s[i] = i;
}

// Only one lane of a warp, or a few, can pass each test.
KERNEL owner(int k) {
  extern __shared__ float s[];
  if (threadIdx.x % 32 == k % 32) s[32 * T] = k;
}
KERNEL last_thread(float* y, int n) {
  int i = blockIdx.x * 128 + T;
  if (i == n - 1) y[i * 32] = 1;
}
KERNEL first_voter(float* y, const int* at) {
  if (threadIdx.x % 32 == __ffs(__ballot_sync(~0u, at[T] > 0)) - 1) y[at[T]] = 1;
}
KERNEL window(float* y, unsigned n) {
  if (threadIdx.x - n < 3) y[T * 32] = 1;
}
KERNEL bounded(float* y, int n) {
  if (T < n) y[T * 32] = 1;
}

// After a butterfly, the lanes of a warp have the same sum. After part of one, they do not.
template <int kLast, class Number> __device__ Number summed(Number v) {
  for (int o = 16; o >= kLast; o /= 2) v += __shfl_xor_sync(~0u, v, o);
  return v;
}
KERNEL all_reduced(const int* x, float* y) { y[8 * summed<1>(x[T])] = 1; }
KERNEL all_reduced_doubles(const double* x, float* y) { y[8 * int(summed<1>(x[T]))] = 1; }
KERNEL partly_reduced(const int* x, float* y) { y[8 * summed<2>(x[T])] = 1; }

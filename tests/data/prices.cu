// One slow finding in each kernel. With -DCURED, the `cured_*` kernels lose theirs.
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(256) \
  name(float* __restrict__ y, const float* __restrict__ x, int n)
#define T threadIdx.x
#define I (blockIdx.x * 256 + T)
#ifdef CURED
#define V(slow, cured) cured
#else
#define V(slow, cured) slow
#endif

__device__ signed char byte(float v) { return min(max(__float2int_rn(v), -128), 127); }
__device__ char4 bytes(float4 v, float s) {
  return {byte(v.x * s), byte(v.y * s), byte(v.z * s), byte(v.w * s)};
}

// The first waits for memory, and the second for its conversions.
KERNEL(quantise) { ((char4*)y)[I] = bytes(((const float4*)x)[I], 100); }
KERNEL(quantise_often) {
  float4 v = ((const float4*)x)[I];
  int sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    char4 q = bytes(v, 100 - i);
    sum = __dp4a(q, q, sum);
  }
  y[I] = sum;
}

KERNEL(cured_uncoalesced) {
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; i++) sum += x[V(T * n + i, i * n + T)];
  y[I] = sum;
}

// Four copies of one line, which are four findings.
KERNEL(cured_bank_conflict) {
  __shared__ float tile[64][V(32, 33)];
  for (int j = 0; j < 8; j++) tile[8 * j + T / 32][T % 32] = x[j * 256 + T];
  __syncthreads();
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; i++)
    for (int j = 0; j < 4; j++) sum += tile[T % 32][(i ^ j * 7) % 32u];
  y[I] = sum;
}

KERNEL(cured_stray_fp64) {
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; i++) sum = fmaxf(sum, x[i * 256 + T] * V(0.1, 0.1f) + V(0.3, 0.3f));
  y[I] = sum;
}

KERNEL(cured_division) {
  unsigned sum = T;
#pragma unroll 1
  for (int i = 0; i < n; i++) sum += V((sum ^ i) / n, __umulhi(sum ^ i, n));
  y[I] = sum;
}

KERNEL(cured_warp_reduce) {
  int v = T;
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    v ^= i * T;
#ifdef CURED
    v = __reduce_max_sync(~0u, v);
#else
    for (int step = 16; step; step /= 2) v = max(v, __shfl_xor_sync(~0u, v, step));
#endif
  }
  y[I] = v;
}

KERNEL(cured_narrow_access) {
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    const float* at = x + i * 1024 + 4 * T;
    float4 v = V(make_float4(at[0], at[1], at[2], at[3]), *(const float4*)at);
    sum += v.x * v.y + v.z * v.w;
  }
  y[I] = sum;
}

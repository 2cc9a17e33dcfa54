// `hot` does what -DFAULT chooses, in a loop, as far away as -DREACH says. `cold` never does.
enum Fault { NONE, FP64, SINE, POPCOUNT };
enum Reach { INLINE, CALLEE, NESTED, POINTER };

__device__ __forceinline__ float step(float x) {
  if (FAULT == FP64) return x * 0.1;
  if (FAULT == SINE) return __sinf(x);
  if (FAULT == POPCOUNT) return __int_as_float(__popc(__float_as_int(x)));
  return x * 0.1f;
}

template <int>
__device__ __noinline__ float inner(float x) { return step(x); }
template <int>
__device__ __noinline__ float outer(float x) { return inner<0>(x) + 1; }
template <int>
__device__ __noinline__ float harmless(float x) { return x + 2; }

template <Reach reach>
__device__ __forceinline__ float reached(float x, int choice) {
  if constexpr (reach == CALLEE) {
    return inner<0>(x);
  } else if constexpr (reach == NESTED) {
    return outer<0>(x);
  } else if constexpr (reach == POINTER) {
    float (*volatile chosen)(float) = choice & 1 ? inner<0> : harmless<0>;
    return chosen(x);
  } else {
    return step(x);
  }
}

extern "C" __global__ void hot(float* x, int n) {
  x[0] = exp2f(x[1]);  // `every` needs something to hold for
#pragma unroll 1
  for (int i = threadIdx.x; i < n; i += 32) x[i] = reached<REACH>(x[i], n);
}

extern "C" __global__ void cold(float* x) { x[0] = exp2f(x[1]); }

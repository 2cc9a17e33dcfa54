// Loops with branches. A kernel called A__like__B costs about as much as B, which is its costly
// side alone.
#include <cstdio>
#define TIMES(n) _Pragma("unroll") for (int j = 0; j < n; ++j)
#define LOOP(name, T, ...)                                          \
  extern "C" __global__ void name(T* x, int n, int m) {             \
    __shared__ volatile T tile[1024];                               \
    T s = x[threadIdx.x], c = x[threadIdx.x + 256];                 \
    tile[threadIdx.x] = c;                                          \
    _Pragma("unroll 1") for (int i = 1; i < n; ++i) { __VA_ARGS__; } \
    x[threadIdx.x] = s;                                             \
  }
#define SINES TIMES(40) s = __sinf(s)
#define PRODUCTS TIMES(90) s = s * s + j
#define COLUMNS TIMES(8) s += tile[threadIdx.x % 32 * 32 + j]
#define CHASE TIMES(8) s = x[__float_as_int(s)]

__device__ __noinline__ float apart(float s) { SINES; return s; }

LOOP(sines, float, SINES)
LOOP(columns, float, COLUMNS)
LOOP(chase, float, CHASE)
LOOP(power, double, s = pow(s, c))
LOOP(long_division, long long, s = c / (s | 1ll << 40))
LOOP(sines_and_cosines, float, SINES; TIMES(40) s = __cosf(s))

LOOP(longer_side__like__sines, float, if (i & m) { SINES; } else { PRODUCTS; })
LOOP(conflicts__like__columns, float, if (i & m) { COLUMNS; } else { PRODUCTS; })
LOOP(latency__like__chase, float, if (i & m) { CHASE; } else { PRODUCTS; })
LOOP(no_slowpath__like__power, double, if (s > 0.5) s = pow(s, c))
LOOP(either_width__like__long_division, long long, s = c / s)
LOOP(callee__like__sines, float, if (i & m) s = apart(s))
LOOP(beside_a_printf__like__sines, float, if (i & m) { if (s > c) printf("!"); else SINES; })
LOOP(behind_a_wait__like__sines, float, if (i & m) { while (__float_as_int(tile[0]) != m) {} SINES; })
LOOP(odd_and_even__like__sines_and_cosines, float,
     if (threadIdx.x & 1) { SINES; } else { TIMES(40) s = __cosf(s); })
LOOP(by_warp__like__sines, float, if (threadIdx.x & 32) { SINES; } else { TIMES(40) s = __cosf(s); })

LOOP(leaves_from_the_middle, float,
     _Pragma("unroll 1") for (;;) { TIMES(40) s = __cosf(s); if (s > c) break; SINES; } x[i] = s)

LOOP(division, float, s = c / s)
LOOP(double_division, double, s = c / s)
LOOP(exact_sine, float, s = sinf(s))
LOOP(prints, float, if (s > c) printf("%f", s); s *= c)

LOOP(gathers_on_one_side, float,
     if (i & m) { TIMES(4) s += tile[__float_as_int(c) + j]; } else { PRODUCTS; })
LOOP(sleeps_on_one_side, float, if (i & m) { __nanosleep(m); s = __sinf(s); x[i] = s; } else { PRODUCTS; })
#ifdef __CUDACC_RDC__
extern __device__ float elsewhere(float);
LOOP(calls_elsewhere, float, if (i & m) s = elsewhere(s))
#endif

// Loops of eight independent instructions of one kind, which only that kind's rate bounds.
#define LOOP(name, Type, ...)                                                        \
  extern "C" __global__ void name(Type* y, int n) {                                  \
    Type a = y[threadIdx.x], b = y[threadIdx.x + 128], c[8][4];                      \
    for (int j = 0; j < 32; ++j) c[j / 4][j % 4] = y[threadIdx.x + 256 * (j + 1)];   \
    _Pragma("unroll 1") while (n--)                                                  \
      _Pragma("unroll") for (auto& x : c) asm volatile(__VA_ARGS__);                 \
    for (int j = 0; j < 32; ++j) y[threadIdx.x + 256 * j] = c[j / 4][j % 4];         \
  }
#define MMA(name, kind)                                                                       \
  LOOP(name, int, "mma.sync.aligned." kind " {%0,%1,%2,%3}, {%4,%5,%4,%5}, {%4,%5}, {%0,%1,%2,%3};" \
       : "+r"(x[0]), "+r"(x[1]), "+r"(x[2]), "+r"(x[3]) : "r"(a), "r"(b))

LOOP(rate_ex2, float, "ex2.approx.ftz.f32 %0, %0;" : "+f"(x[0]))
LOOP(rate_lg2, float, "lg2.approx.ftz.f32 %0, %0;" : "+f"(x[0]))
LOOP(rate_long_convert, long long, "{ .reg .f32 f; cvt.rn.f32.s64 f, %0; cvt.rzi.s64.f32 %0, f; }" : "+l"(x[0]))
LOOP(rate_dmma, double, "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
     : "+d"(x[0]), "+d"(x[1]) : "d"(a), "d"(b))
MMA(rate_hmma, "m16n8k16.row.col.f32.f16.f16.f32")
MMA(rate_imma, "m16n8k32.row.col.s32.s8.s8.s32")

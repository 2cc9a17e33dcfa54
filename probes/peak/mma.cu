// Peak rates of the tensor cores through mma.sync, with each arch's largest native shape.
// Hopper's full rate needs wgmma (wgmma.cu), and sm_100's needs tcgen05, which is not measured.
// sass: arch sm_75+

#include "stopwatch.cuh"

// A warp keeps ROWS x COLUMNS accumulator tiles, so that no mma waits for the one before it.
constexpr int ROWS = 2, COLUMNS = 4, STEPS = 8;

// One lane's registers of a matrix tile. peak.py deals the elements out to the lanes.
template <class T, int N>
struct Fragment {
  T r[N];
};

// Every warp works on the same operands, and writes a result of its own.
template <class T, int A, int B, int D, class Mma>
__device__ void tiles(const void* left, const void* right, void* out, Stamp* stamps, int trips,
                      Mma mma) {
  unsigned lane = threadIdx.x % 32, warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  Fragment<T, A> a[ROWS];
  Fragment<T, B> b[COLUMNS];
  Fragment<T, D> d[ROWS * COLUMNS] = {};
#pragma unroll
  for (int i = 0; i < ROWS; ++i) a[i] = static_cast<const Fragment<T, A>*>(left)[i * 32 + lane];
#pragma unroll
  for (int i = 0; i < COLUMNS; ++i) b[i] = static_cast<const Fragment<T, B>*>(right)[i * 32 + lane];

  Stopwatch watch;
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
#pragma unroll
      for (int i = 0; i < ROWS * COLUMNS; ++i) mma(d[i].r, a[i / COLUMNS].r, b[i % COLUMNS].r);
    }
  }
  watch.stop(stamps);

#pragma unroll
  for (int i = 0; i < ROWS * COLUMNS; ++i)
    static_cast<Fragment<T, D>*>(out)[(warp * ROWS * COLUMNS + i) * 32 + lane] = d[i];
}

// The three sizes of fragment. T is the registers' type, and R their asm constraint.
#define TILES_4_2_4(T, R, FORM)                                                                 \
  tiles<T, 4, 2, 4>(left, right, out, stamps, trips, [](T* d, const T* a, const T* b) {         \
    asm volatile("mma.sync.aligned." FORM " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9},"             \
                 " {%0,%1,%2,%3};"                                                              \
                 : "+" R(d[0]), "+" R(d[1]), "+" R(d[2]), "+" R(d[3])                           \
                 : R(a[0]), R(a[1]), R(a[2]), R(a[3]), R(b[0]), R(b[1]));                       \
  })
#define TILES_2_1_4(T, R, FORM)                                                                 \
  tiles<T, 2, 1, 4>(left, right, out, stamps, trips, [](T* d, const T* a, const T* b) {         \
    asm volatile("mma.sync.aligned." FORM " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"       \
                 : "+" R(d[0]), "+" R(d[1]), "+" R(d[2]), "+" R(d[3])                           \
                 : R(a[0]), R(a[1]), R(b[0]));                                                  \
  })
#define TILES_1_1_2(T, R, FORM)                                                                 \
  tiles<T, 1, 1, 2>(left, right, out, stamps, trips, [](T* d, const T* a, const T* b) {         \
    asm volatile("mma.sync.aligned." FORM " {%0,%1}, {%2}, {%3}, {%0,%1};"                      \
                 : "+" R(d[0]), "+" R(d[1])                                                     \
                 : R(a[0]), R(b[0]));                                                           \
  })

// Other archs accept DMMA too, but NVIDIA lists no FP64 tensor rate for them.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
// sass: expect DMMA.884 == 64 in main loop on sm_80
// sass: expect DMMA.16x8x8 == 64 in main loop on sm_90
// sass: expect DMMA.8x8x4 == 64 in main loop on sm_100
// sass: forbid LD*|ST* in loop on sm_80, sm_90, sm_100
// sass: forbid @local on sm_80, sm_90, sm_100
// sass: run peak.py:mma_fp64 on sm_80, sm_90, sm_100
__global__ void mma_fp64(const void* left, const void* right, void* out, Stamp* stamps, int trips) {
#if __CUDA_ARCH__ == 900
  TILES_4_2_4(double, "d", "m16n8k8.row.col.f64.f64.f64.f64");
#else
  TILES_1_1_2(double, "d", "m8n8k4.row.col.f64.f64.f64.f64");
#endif
}
#endif

#if __CUDA_ARCH__ >= 800
// sass: expect HMMA.1688.F32.TF32 == 64 in main loop on sm_80+
// sass: forbid LD*|ST* in loop on sm_80+
// sass: forbid @local on sm_80+
// sass: run peak.py:mma_tf32 on sm_80+
__global__ void mma_tf32(const void* left, const void* right, void* out, Stamp* stamps, int trips) {
  TILES_4_2_4(unsigned, "r", "m16n8k8.row.col.f32.tf32.tf32.f32");
}
#endif

// sass: expect HMMA.1688.F32 == 64 in main loop on sm_75
// sass: expect HMMA.16816.F32.!BF16 == 64 in main loop on sm_80+
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:mma_fp16
__global__ void mma_fp16(const void* left, const void* right, void* out, Stamp* stamps, int trips) {
#if __CUDA_ARCH__ >= 800
  TILES_4_2_4(unsigned, "r", "m16n8k16.row.col.f32.f16.f16.f32");
#else
  TILES_2_1_4(unsigned, "r", "m16n8k8.row.col.f32.f16.f16.f32");
#endif
}

#if __CUDA_ARCH__ >= 800
// sass: expect HMMA.16816.F32.BF16 == 64 in main loop on sm_80+
// sass: forbid LD*|ST* in loop on sm_80+
// sass: forbid @local on sm_80+
// sass: run peak.py:mma_bf16 on sm_80+
__global__ void mma_bf16(const void* left, const void* right, void* out, Stamp* stamps, int trips) {
  TILES_4_2_4(unsigned, "r", "m16n8k16.row.col.f32.bf16.bf16.f32");
}
#endif

// On sm_90 and sm_100 this PTX becomes conversions and FP16 HMMA, which is no FP8 rate.
#if __CUDA_ARCH__ == 890 || __CUDA_ARCH__ >= 1200
// sass: expect QMMA.16832.F32.E4M3.E4M3 == 64 in main loop on sm_89, sm_120+
// sass: forbid LD*|ST* in loop on sm_89, sm_120+
// sass: forbid @local on sm_89, sm_120+
// sass: run peak.py:mma_fp8 on sm_89, sm_120+
__global__ void mma_fp8(const void* left, const void* right, void* out, Stamp* stamps, int trips) {
  TILES_4_2_4(unsigned, "r", "m16n8k32.row.col.f32.e4m3.e4m3.f32");
}
#endif

// sass: expect IMMA.8816.S8.S8 == 64 in main loop on sm_75
// sass: expect IMMA.16832.S8.S8 == 64 in main loop on sm_80+
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:mma_int8
__global__ void mma_int8(const void* left, const void* right, void* out, Stamp* stamps, int trips) {
#if __CUDA_ARCH__ >= 800
  TILES_4_2_4(unsigned, "r", "m16n8k32.row.col.s32.s8.s8.s32");
#else
  TILES_1_1_2(unsigned, "r", "m8n8k16.row.col.s32.s8.s8.s32");
#endif
}

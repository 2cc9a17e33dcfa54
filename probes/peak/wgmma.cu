// Peak rates of Hopper's tensor cores: m64n256 wgmma, with both operands in shared memory.
// sass: arch sm_90a

#include "stopwatch.cuh"

// There are two warpgroups, so that one has work queued while the other waits.
constexpr int THREADS = 256, M = 64, N = 256;
// A row is 128 bytes of K, in 16-byte chunks. One wgmma takes two chunks, whatever the type.
constexpr int CHUNKS = 8, STEPS = CHUNKS / 2;

// Copies rows into the 128-byte swizzle, in which a column of chunks spans all the banks.
template <int ROWS>
__device__ void stage(uint4* tile, const uint4* rows) {
#pragma unroll
  for (int pass = 0; pass < ROWS * CHUNKS / THREADS; ++pass) {
    unsigned i = pass * THREADS + threadIdx.x;
    tile[i ^ (i / CHUNKS % 8)] = rows[i];
  }
}

// Addresses and strides in a descriptor count chunks.
__device__ inline unsigned long long describe(const uint4* tile) {
  constexpr unsigned long long SWIZZLE_128 = 1ull << 62, EIGHT_ROWS = 8ull * CHUNKS << 32;
  return SWIZZLE_128 | EIGHT_ROWS | __cvta_generic_to_shared(tile) / 16 % (1 << 14);
}

// Every warpgroup works on the same operands, and writes a result of its own. B comes transposed.
template <class Wgmma>
__device__ void product(const uint4* left, const uint4* right, unsigned* out, Stamp* stamps,
                        int trips, Wgmma wgmma) {
  __shared__ __align__(1024) uint4 a[M * CHUNKS], b[N * CHUNKS];
  stage<M>(a, left);
  stage<N>(b, right);
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();

  unsigned long long from_a = describe(a), from_b = describe(b);
  unsigned d[N / 2] = {};

  Stopwatch watch;
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < STEPS; ++step) wgmma(d, from_a + 2 * step, from_b + 2 * step);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  watch.stop(stamps);

  unsigned row = (blockIdx.x * THREADS + threadIdx.x) / 32 * 16 + threadIdx.x % 32 / 4;
  unsigned* corner = out + row * N + threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < N / 2; ++i) {
    asm volatile("" : "+r"(d[i])::"memory");  // no read of an accumulator may pass the wait
    corner[i / 2 % 2 * 8 * N + i / 4 * 8 + i % 2] = d[i];
  }
}

#define ACCUMULATORS                                                                            \
  "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"                                     \
  "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,"                            \
  "%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,"                            \
  "%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,"                            \
  "%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,"                            \
  "%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,"                            \
  "%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,"                \
  "%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127}"
#define D4(i) "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3])
#define D16(i) D4(i), D4(i + 4), D4(i + 8), D4(i + 12)
#define D64(i) D16(i), D16(i + 16), D16(i + 32), D16(i + 48)

// OPTIONS are the scales of A and B, then whether to transpose them, as far as the type has them.
#define PRODUCT(FORM, OPTIONS)                                                                  \
  product(left, right, out, stamps, trips,                                                      \
          [](unsigned* d, unsigned long long a, unsigned long long b) {                         \
            asm volatile("wgmma.mma_async.sync.aligned." FORM " " ACCUMULATORS                  \
                         ", %128, %129, 1" OPTIONS ";"                                          \
                         : D64(0), D64(64)                                                      \
                         : "l"(a), "l"(b));                                                     \
          })

// When ptxas serialises wgmma it still succeeds, and waits after each. So the waits are counted.
// sass: expect HGMMA.64x256x8.F32.TF32 == 4 in main loop
// sass: expect WARPGROUP.DEPBAR == 1 in main loop
// sass: forbid WARPGROUP.DEPBAR(gsb0, 0) in main loop
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:wgmma_tf32
__global__ void __launch_bounds__(THREADS)
    wgmma_tf32(const uint4* left, const uint4* right, unsigned* out, Stamp* stamps, int trips) {
  PRODUCT("m64n256k8.f32.tf32.tf32", ", 1, 1");
}

// sass: expect HGMMA.64x256x16.F32.!BF16 == 4 in main loop
// sass: expect WARPGROUP.DEPBAR == 1 in main loop
// sass: forbid WARPGROUP.DEPBAR(gsb0, 0) in main loop
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:wgmma_fp16
__global__ void __launch_bounds__(THREADS)
    wgmma_fp16(const uint4* left, const uint4* right, unsigned* out, Stamp* stamps, int trips) {
  PRODUCT("m64n256k16.f32.f16.f16", ", 1, 1, 0, 0");
}

// sass: expect HGMMA.64x256x16.F32.BF16 == 4 in main loop
// sass: expect WARPGROUP.DEPBAR == 1 in main loop
// sass: forbid WARPGROUP.DEPBAR(gsb0, 0) in main loop
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:wgmma_bf16
__global__ void __launch_bounds__(THREADS)
    wgmma_bf16(const uint4* left, const uint4* right, unsigned* out, Stamp* stamps, int trips) {
  PRODUCT("m64n256k16.f32.bf16.bf16", ", 1, 1, 0, 0");
}

// sass: expect QGMMA.64x256x32.F32.E4M3.E4M3 == 4 in main loop
// sass: expect WARPGROUP.DEPBAR == 1 in main loop
// sass: forbid WARPGROUP.DEPBAR(gsb0, 0) in main loop
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:wgmma_fp8
__global__ void __launch_bounds__(THREADS)
    wgmma_fp8(const uint4* left, const uint4* right, unsigned* out, Stamp* stamps, int trips) {
  PRODUCT("m64n256k32.f32.e4m3.e4m3", ", 1, 1");
}

// sass: expect IGMMA.64x256x32.S8.S8 == 4 in main loop
// sass: expect WARPGROUP.DEPBAR == 1 in main loop
// sass: forbid WARPGROUP.DEPBAR(gsb0, 0) in main loop
// sass: forbid LD*|ST* in loop
// sass: forbid @local
// sass: run peak.py:wgmma_int8
__global__ void __launch_bounds__(THREADS)
    wgmma_int8(const uint4* left, const uint4* right, unsigned* out, Stamp* stamps, int trips) {
  PRODUCT("m64n256k32.s32.s8.s8", "");
}

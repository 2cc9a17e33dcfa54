// One function for each memory instruction, in PTX so that the compiler keeps its width.
// Each returns what it loaded, folded into one word, or 0.
#pragma once

__shared__ __align__(1024) char tile[32768];

struct Access {
  const char* in;
  char* out;
  unsigned index;   // In units of the access's width. The unit of a matrix is its 16-byte row.
  unsigned source;  // The global index of a cp.async, whose shared index is `index`.
  unsigned value;

  __device__ unsigned shared(unsigned bytes) const {
    return unsigned(__cvta_generic_to_shared(tile)) + index * bytes;
  }
};

#define ACCESS(name, ...)                              \
  __device__ __forceinline__ unsigned name(Access a) { \
    unsigned r[4] = {};                                \
    asm volatile(__VA_ARGS__ : "memory");              \
    return r[0] ^ r[1] ^ r[2] ^ r[3];                  \
  }

#define OUT1 "=r"(r[0])
#define OUT2 OUT1, "=r"(r[1])
#define OUT4 OUT2, "=r"(r[2]), "=r"(r[3])
#define SHARED(bytes) "r"(a.shared(bytes))
#define FROM(index, bytes) "l"(a.in + size_t(index) * bytes)
#define TO(bytes) "l"(a.out + size_t(a.index) * bytes)
#define VALUE "r"(a.value)

ACCESS(lds8, "ld.shared.u8 %0, [%1];" : OUT1 : SHARED(1))
ACCESS(lds16, "ld.shared.u16 %0, [%1];" : OUT1 : SHARED(2))
ACCESS(lds32, "ld.shared.u32 %0, [%1];" : OUT1 : SHARED(4))
ACCESS(lds64, "ld.shared.v2.u32 {%0, %1}, [%2];" : OUT2 : SHARED(8))
ACCESS(lds128, "ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];" : OUT4 : SHARED(16))

ACCESS(sts8, "st.shared.u8 [%0], %1;" : : SHARED(1), VALUE)
ACCESS(sts16, "st.shared.u16 [%0], %1;" : : SHARED(2), VALUE)
ACCESS(sts32, "st.shared.u32 [%0], %1;" : : SHARED(4), VALUE)
ACCESS(sts64, "st.shared.v2.u32 [%0], {%1, %1};" : : SHARED(8), VALUE)
ACCESS(sts128, "st.shared.v4.u32 [%0], {%1, %1, %1, %1};" : : SHARED(16), VALUE)

#define LDMATRIX(shape) "ldmatrix.sync.aligned.m8n8." shape ".shared.b16 "
ACCESS(ldsm1, LDMATRIX("x1") "{%0}, [%1];" : OUT1 : SHARED(16))
ACCESS(ldsm2, LDMATRIX("x2") "{%0, %1}, [%2];" : OUT2 : SHARED(16))
ACCESS(ldsm4, LDMATRIX("x4") "{%0, %1, %2, %3}, [%4];" : OUT4 : SHARED(16))
ACCESS(ldsm1t, LDMATRIX("x1.trans") "{%0}, [%1];" : OUT1 : SHARED(16))
ACCESS(ldsm2t, LDMATRIX("x2.trans") "{%0, %1}, [%2];" : OUT2 : SHARED(16))
ACCESS(ldsm4t, LDMATRIX("x4.trans") "{%0, %1, %2, %3}, [%4];" : OUT4 : SHARED(16))

#define STMATRIX(shape) "stmatrix.sync.aligned.m8n8." shape ".shared.b16 "
ACCESS(stsm1, STMATRIX("x1") "[%0], {%1};" : : SHARED(16), VALUE)
ACCESS(stsm2, STMATRIX("x2") "[%0], {%1, %1};" : : SHARED(16), VALUE)
ACCESS(stsm4, STMATRIX("x4") "[%0], {%1, %1, %1, %1};" : : SHARED(16), VALUE)
ACCESS(stsm4t, STMATRIX("x4.trans") "[%0], {%1, %1, %1, %1};" : : SHARED(16), VALUE)

#define CP_ASYNC(name, cache, bytes)                                                         \
  ACCESS(name, "cp.async." cache ".shared.global [%0], [%1], " #bytes "; cp.async.wait_all;" \
         : : SHARED(bytes), FROM(a.source, bytes))
CP_ASYNC(ldgsts32, "ca", 4)
CP_ASYNC(ldgsts64, "ca", 8)
CP_ASYNC(ldgsts128, "ca", 16)
CP_ASYNC(ldgsts128cg, "cg", 16)

ACCESS(atoms32add, "atom.shared.add.u32 %0, [%1], %2;" : OUT1 : SHARED(4), VALUE)
ACCESS(atoms32max, "red.shared.max.u32 [%0], %1;" : : SHARED(4), VALUE)
ACCESS(atoms32exch, "atom.shared.exch.b32 %0, [%1], %2;" : OUT1 : SHARED(4), VALUE)
ACCESS(atoms32cas, "atom.shared.cas.b32 %0, [%1], 0, %2;" : OUT1 : SHARED(4), VALUE)
// Adding 1 without using the result is an instruction of its own, ATOMS.POPC.INC.
ACCESS(atoms32inc, "red.shared.add.u32 [%0], 1;" : : SHARED(4))
ACCESS(atoms64exch,
       "{ .reg .b64 v; mov.b64 v, {%3, %3};"
       "  atom.shared.exch.b64 v, [%2], v; mov.b64 {%0, %1}, v; }"
       : OUT2 : SHARED(8), VALUE)
ACCESS(atoms64cas,
       "{ .reg .b64 v; mov.b64 v, {%3, %3};"
       "  atom.shared.cas.b64 v, [%2], 0, v; mov.b64 {%0, %1}, v; }"
       : OUT2 : SHARED(8), VALUE)

ACCESS(ldg8, "ld.global.u8 %0, [%1];" : OUT1 : FROM(a.index, 1))
ACCESS(ldg16, "ld.global.u16 %0, [%1];" : OUT1 : FROM(a.index, 2))
ACCESS(ldg32, "ld.global.u32 %0, [%1];" : OUT1 : FROM(a.index, 4))
ACCESS(ldg64, "ld.global.v2.u32 {%0, %1}, [%2];" : OUT2 : FROM(a.index, 8))
ACCESS(ldg128, "ld.global.v4.u32 {%0, %1, %2, %3}, [%4];" : OUT4 : FROM(a.index, 16))

ACCESS(stg8, "st.global.u8 [%0], %1;" : : TO(1), VALUE)
ACCESS(stg16, "st.global.u16 [%0], %1;" : : TO(2), VALUE)
ACCESS(stg32, "st.global.u32 [%0], %1;" : : TO(4), VALUE)
ACCESS(stg64, "st.global.v2.u32 [%0], {%1, %1};" : : TO(8), VALUE)
ACCESS(stg128, "st.global.v4.u32 [%0], {%1, %1, %1, %1};" : : TO(16), VALUE)

// Keeps a load alive. After a store `loaded` is the constant 0, and this compiles to nothing.
__device__ __forceinline__ void keep(char* out, unsigned loaded) {
  if (loaded) *reinterpret_cast<unsigned*>(out) = loaded;
}

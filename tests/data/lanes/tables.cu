// Accesses whose lane addresses come from a table, for patterns that no formula gives.
// benchmarks/lane_counters.py measures the rows of hopper-tables.json with them.
#include "accesses.cuh"

// Each row has its own copy of the instruction, so one launch measures many rows.
constexpr int ROWS = 256;

// A negative index leaves the lane inactive.
struct Lane { short index, source; };
// Constant memory, so that reading it adds no shared or global access.
__constant__ Lane table[ROWS][32];

// The barrier keeps the copies in the order of the rows.
#define TABLE(access)                                                                          \
  extern "C" __global__ void access##_table(const char* in, char* out) {                       \
    unsigned loaded = 0;                                                                       \
    _Pragma("unroll") for (int row = 0; row < ROWS; row++) {                                   \
      Lane lane = table[row][threadIdx.x];                                                     \
      if (lane.index >= 0)                                                                     \
        loaded ^= access({in, out, unsigned(lane.index), unsigned(lane.source), threadIdx.x}); \
      __syncthreads();                                                                         \
    }                                                                                          \
    keep(out, loaded);                                                                         \
  }

TABLE(lds8) TABLE(lds16) TABLE(lds32) TABLE(lds64) TABLE(lds128)
TABLE(sts8) TABLE(sts16) TABLE(sts32) TABLE(sts64) TABLE(sts128)
TABLE(ldsm1) TABLE(ldsm2) TABLE(ldsm4) TABLE(ldsm4t)
TABLE(stsm1) TABLE(stsm2) TABLE(stsm4)
TABLE(ldgsts32) TABLE(ldgsts64) TABLE(ldgsts128) TABLE(ldgsts128cg)
TABLE(atoms32add) TABLE(atoms32max) TABLE(atoms32cas) TABLE(atoms32inc)
TABLE(atoms64exch) TABLE(atoms64cas)

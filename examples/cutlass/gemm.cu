// A warp-specialised FP16 GEMM for sm_90a, from CUTLASS. Each block has 384 threads and loops over
// output tiles: one warpgroup loads them by TMA, and two multiply them by wgmma.
//
//   nvcc -cubin -arch=sm_90a -DNDEBUG --expt-relaxed-constexpr -I CUTLASS/include gemm.cu
//
// -DTILE_M=256 plants a fault: the accumulators no longer fit in registers, so the K loop spills.
// Leaving out -DNDEBUG plants another: CUTLASS's asserts are calls, so ptxas serialises the wgmma.
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#ifndef TILE_M
#define TILE_M 128
#endif

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Hopper = cutlass::arch::Sm90;
using TensorCores = cutlass::arch::OpClassTensorOp;
using Tile = cute::Shape<cute::Int<TILE_M>, cute::_256, cute::_64>;
using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
constexpr int alignment = 8;  // In elements: TMA needs 16 bytes.

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Hopper, TensorCores, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float,           // accumulator, scaling
    void, Rows, alignment,  // no C to add
    Half, Rows, alignment,  // D
    cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;

// As many stages as fit in the shared memory that the epilogue leaves.
using Stages = cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>;

using MainLoop = cutlass::gemm::collective::CollectiveBuilder<
    Hopper, TensorCores,
    Half, Rows, alignment,     // A
    Half, Columns, alignment,  // B
    float, Tile, Cluster, Stages,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;

using Gemm = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, MainLoop, Epilogue,
                                                  cutlass::gemm::PersistentScheduler>;

extern "C" __global__ void __launch_bounds__(Gemm::MaxThreadsPerBlock, 1)
gemm(const __grid_constant__ Gemm::Params params) {
  extern __shared__ __align__(128) char shared[];
  Gemm()(params, shared);
}

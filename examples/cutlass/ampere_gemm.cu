// A multistage FP16 GEMM for sm_80, from CUTLASS. Each block has 128 threads and computes one
// output tile: cp.async fills the stages, ldmatrix reads them, and mma.sync multiplies.
//
//   nvcc -cubin -arch=sm_80 -DNDEBUG --expt-relaxed-constexpr -I CUTLASS/include ampere_gemm.cu
#include <cutlass/gemm/kernel/default_gemm.h>

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using cutlass::gemm::GemmShape;
constexpr int alignment = 8;  // In elements: the widest cp.async copies 16 bytes.
constexpr int stages = 3;
constexpr bool split_k = false;

using Gemm = cutlass::gemm::kernel::DefaultGemm<
    Half, Rows, alignment,     // A
    Half, Columns, alignment,  // B
    Half, Rows,                // C and D
    float, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    GemmShape<128, 128, 32>,  // a block's tile
    GemmShape<64, 64, 32>,    // a warp's
    GemmShape<16, 8, 16>,     // an instruction's
    cutlass::epilogue::thread::LinearCombination<Half, alignment, float, float>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, stages, split_k,
    cutlass::arch::OpMultiplyAdd>::GemmKernel;

extern "C" __global__ void __launch_bounds__(Gemm::kThreadCount) ampere_gemm(Gemm::Params params) {
  extern __shared__ __align__(128) char shared[];
  Gemm()(params, *reinterpret_cast<Gemm::SharedStorage*>(shared));
}

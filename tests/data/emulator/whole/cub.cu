// CUB's block algorithms, each on tiles of 128 threads by 4 items, and its scan across a grid.
#include <cub/agent/agent_scan.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int threads = 128, items = 4, tile = threads * items, bins = 64;
#define KERNEL extern "C" __global__ void __launch_bounds__(threads)

template <class T> __device__ void load(const T* from, T (&mine)[items]) {
  cub::LoadDirectBlocked(threadIdx.x, from + blockIdx.x * tile, mine);
}

template <class T> __device__ void store(T* to, T (&mine)[items]) {
  cub::StoreDirectBlocked(threadIdx.x, to + blockIdx.x * tile, mine);
}

template <cub::BlockReduceAlgorithm algorithm, class T> __device__ void sum(const T* in, T* out) {
  using Reduce = cub::BlockReduce<T, threads, algorithm>;
  __shared__ typename Reduce::TempStorage storage;
  T mine[items];
  load(in, mine);
  T total = Reduce(storage).Sum(mine);
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

KERNEL reduce_ints(const int* in, int* out) { sum<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out); }
KERNEL reduce_floats(const float* in, float* out) { sum<cub::BLOCK_REDUCE_RAKING>(in, out); }

template <cub::BlockScanAlgorithm algorithm, class T> __device__ void scan(const T* in, T* out) {
  using Scan = cub::BlockScan<T, threads, algorithm>;
  __shared__ typename Scan::TempStorage storage;
  T mine[items];
  load(in, mine);
  Scan(storage).InclusiveSum(mine, mine);
  store(out, mine);
}

KERNEL scan_floats(const float* in, float* out) { scan<cub::BLOCK_SCAN_WARP_SCANS>(in, out); }
KERNEL scan_doubles(const double* in, double* out) { scan<cub::BLOCK_SCAN_RAKING>(in, out); }

KERNEL radix_sort(float* keys, int* values) {
  using Sort = cub::BlockRadixSort<float, threads, items, int>;
  __shared__ Sort::TempStorage storage;
  float my_keys[items];
  int my_values[items];
  load(keys, my_keys);
  load(values, my_values);
  Sort(storage).Sort(my_keys, my_values);
  store(keys, my_keys);
  store(values, my_values);
}

KERNEL merge_sort(float* keys, int* values) {
  using Sort = cub::BlockMergeSort<float, threads, items, int>;
  __shared__ Sort::TempStorage storage;
  float my_keys[items];
  int my_values[items];
  load(keys, my_keys);
  load(values, my_values);
  Sort(storage).StableSort(my_keys, my_values, cuda::std::less<>());
  store(keys, my_keys);
  store(values, my_values);
}

template <cub::BlockHistogramAlgorithm algorithm>
__device__ void histogram(const unsigned char* in, unsigned* out) {
  using Histogram = cub::BlockHistogram<unsigned char, threads, items, bins, algorithm>;
  __shared__ typename Histogram::TempStorage storage;
  __shared__ unsigned counts[bins];
  unsigned char mine[items];
  load(in, mine);
  Histogram(storage).Histogram(mine, counts);
  __syncthreads();
  if (threadIdx.x < bins) out[blockIdx.x * bins + threadIdx.x] = counts[threadIdx.x];
}

KERNEL histogram_by_atomics(const unsigned char* in, unsigned* out) {
  histogram<cub::BLOCK_HISTO_ATOMIC>(in, out);
}

KERNEL histogram_by_sorting(const unsigned char* in, unsigned* out) {
  histogram<cub::BLOCK_HISTO_SORT>(in, out);
}

// It adds each thread's number to its items, so that the result shows who held what.
KERNEL load_and_store(const short* in, short* out, int count) {
  using Load = cub::BlockLoad<short, threads, items, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<short, threads, items, cub::BLOCK_STORE_TRANSPOSE>;
  __shared__ union {
    Load::TempStorage load;
    Store::TempStorage store;
  } storage;
  short mine[items];
  int first = blockIdx.x * tile;
  Load(storage.load).Load(in + first, mine, count - first, 0);
  for (short& item : mine) item += threadIdx.x;
  __syncthreads();
  Store(storage.store).Store(out + first, mine, count - first);
}

// The two kernels of cub::DeviceScan, with a fixed policy. Each tile looks back at earlier ones.
using TileState = cub::ScanTileState<int>;

KERNEL start_device_scan(TileState state, int tiles) { state.InitializeStatus(tiles); }

KERNEL device_scan(const int* in, int* out, TileState state, int count) {
  using Policy =
      cub::AgentScanPolicy<threads, items, int, cub::BLOCK_LOAD_WARP_TRANSPOSE, cub::LOAD_DEFAULT,
                           cub::BLOCK_STORE_WARP_TRANSPOSE, cub::BLOCK_SCAN_WARP_SCANS>;
  using Agent = cub::detail::scan::AgentScan<Policy, const int*, int*, cuda::std::plus<>,
                                             cub::NullType, int, int>;
  __shared__ Agent::TempStorage storage;
  Agent(storage, in, out, {}, {}).ConsumeRange(count, state, 0);
}

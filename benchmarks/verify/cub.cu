// CUB's collectives of a warp and of a block.
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

constexpr int kThreads = 64, kItems = 2;

template <class T> __global__ void __launch_bounds__(32) warp_reduce(T* y, const T* x) {
  __shared__ typename cub::WarpReduce<T>::TempStorage scratch;
  T sum = cub::WarpReduce<T>(scratch).Sum(x[threadIdx.x]);
  if (threadIdx.x == 0) *y = sum;
}

template <class T> __global__ void __launch_bounds__(32) warp_scan(T* y, const T* x) {
  __shared__ typename cub::WarpScan<T>::TempStorage scratch;
  cub::WarpScan<T>(scratch).InclusiveSum(x[threadIdx.x], y[threadIdx.x]);
}

template <class T> __global__ void __launch_bounds__(kThreads) block_reduce(T* y, const T* x) {
  __shared__ typename cub::BlockReduce<T, kThreads>::TempStorage scratch;
  T sum = cub::BlockReduce<T, kThreads>(scratch).Sum(x[threadIdx.x]);
  if (threadIdx.x == 0) *y = sum;
}

template <class T> __global__ void __launch_bounds__(kThreads) block_scan(T* y, const T* x) {
  __shared__ typename cub::BlockScan<T, kThreads>::TempStorage scratch;
  cub::BlockScan<T, kThreads>(scratch).ExclusiveSum(x[threadIdx.x], y[threadIdx.x]);
}

template <class T> __global__ void __launch_bounds__(kThreads) transposing_copy(T* y, const T* x) {
  using Load = cub::BlockLoad<T, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  __shared__ typename Load::TempStorage scratch;
  T items[kItems];
  Load(scratch).Load(x, items);
  cub::BlockStore<T, kThreads, kItems>().Store(y, items);
}

template <class T> __global__ void __launch_bounds__(kThreads) radix_sort(T* y, const T* x) {
  using Sort = cub::BlockRadixSort<T, kThreads, kItems>;
  __shared__ typename Sort::TempStorage scratch;
  T items[kItems];
  cub::LoadDirectBlocked(threadIdx.x, x, items);
  Sort(scratch).Sort(items, 0, 4);
  cub::StoreDirectBlocked(threadIdx.x, y, items);
}

#define INSTANCES(T)                                                   \
  template __global__ void warp_reduce(T*, const T*);                  \
  template __global__ void warp_scan(T*, const T*);                    \
  template __global__ void block_reduce(T*, const T*);                 \
  template __global__ void block_scan(T*, const T*);                   \
  template __global__ void transposing_copy(T*, const T*);
INSTANCES(int)
INSTANCES(float)
template __global__ void radix_sort(int*, const int*);

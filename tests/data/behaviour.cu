// With -DNEW, each `changed_*` kernel behaves differently, and no `same_*` kernel does.
extern "C" __device__ int printf(const char*, ...);

#ifdef NEW
#define V(old, new) new
#else
#define V(old, new) old
#endif
#define KERNEL(name) extern "C" __global__ void name(float* x, int n)
#define X x[threadIdx.x]

// The variables after this one move.
__constant__ float first[V(4, 12)] = {1, 2};
__constant__ float steady[16] = {1, 2, 3, 4, 5};
__constant__ float coef[8] = {1, 2, V(3, 30), 4};
#ifdef NEW
__constant__ float scale, bias;
#else
__constant__ float bias, scale;
#endif
__constant__ double wide[2] = {1, V(2, 2.5)};
struct Pair { float a, b; };
__constant__ Pair pairs[4] = {{1, 2}, {3, 4}};
__constant__ float after[8] = {V(7, 8)};

KERNEL(changed_constant) { X = X * coef[2]; }
KERNEL(same_other_element) { X = X * coef[1]; }
KERNEL(same_moved_constant) { X = X * scale; }
KERNEL(changed_name) { X = X * V(bias, scale); }
KERNEL(changed_high_word) { X = X * wide[1]; }
KERNEL(changed_indexed) { X = coef[threadIdx.x]; }
KERNEL(changed_indexed_by_parameter) { X = coef[n]; }
KERNEL(changed_indexed_from_below) { X = after[(int)threadIdx.x - 1]; }
KERNEL(changed_selected) { X = (n ? steady : coef)[threadIdx.x]; }
KERNEL(changed_generic) { X = (n ? coef : x)[threadIdx.x]; }
KERNEL(same_indexed) { X = steady[threadIdx.x]; }
KERNEL(same_indexed_by_parameter) { X = steady[n] + pairs[n].b; }

KERNEL(changed_walked) {
#pragma unroll 1
  for (int i = 0; i < n; ++i) X += coef[i];
}

KERNEL(same_walked) {
#pragma unroll 1
  for (int i = 0; i < n; ++i) X += steady[i];
}

__device__ const float lut[4] = {1, V(2, 7), 3, 4};
__device__ float untouched[4] = {1, 2, 3, 4};
__device__ float zeroed[V(4, 8)];
__device__ const float* inner = lut;
__device__ const float** outer = &inner;
__device__ float* moved = untouched + V(1, 2);
__constant__ const float* in_constant = lut;
struct Node { Node* next; float value; };
__device__ Node tail = {nullptr, V(2, 3)}, head = {&tail, 1};

KERNEL(changed_table) { X = lut[n]; }
KERNEL(same_table) { X = untouched[n]; }
KERNEL(changed_size) { X = zeroed[n]; }
KERNEL(changed_through_pointers) { X = (*outer)[n]; }
KERNEL(changed_through_a_constant) { X = in_constant[n]; }
KERNEL(changed_pointer) { X = *moved; }
KERNEL(changed_through_a_field) { X = head.next->value; }

KERNEL(changed_static) {
  static const float table[8] = {5, 9, 1, V(44, 45), 3, 7, 77, 12};
  X = table[n];
}

// The strings after these get other numbers.
KERNEL(changed_format) { printf(V("%d\n", "%x\n"), n); V(, printf("more");) }
KERNEL(changed_string) { printf("%s", V("yes", "no!")); }
KERNEL(same_format) { printf("steady %d\n", n); }

KERNEL(changed_nan) { X = X > 0 ? __int_as_float(V(0x7fc00000, 0x7fffffff)) : X * 2; }
KERNEL(changed_half_nans) { X = __int_as_float(V(0x7e017e00, 0x7e027e00)); x[n] = 1; }
KERNEL(changed_literal) { X = X * V(1.2345678, 1.2345679); }

KERNEL(changed_syncwarp) {
  __shared__ volatile float s[32];
  s[threadIdx.x] = X;
  V(__syncwarp(), );
  X = s[threadIdx.x ^ 1];
}

KERNEL(changed_syncwarp_moved) {
  __shared__ volatile float s[32];
  V(, __syncwarp());
  s[threadIdx.x] = X;
  V(__syncwarp(), );
  X = s[threadIdx.x ^ 1];
}

__device__ __noinline__ float helper(float v) { return v * V(3, 5); }
__device__ __noinline__ float looks_up(int n) { return lut[n]; }
KERNEL(changed_callee) { X = helper(X); }
KERNEL(changed_data_of_callee) { X = looks_up(n); }

extern "C" __global__ void changed_parameter(V(int, long long) n, int* x) { *x = (int)n; }
extern "C" __global__ void changed_unused_parameter(int* x, V(char, short)) { *x = 1; }
extern "C" __global__ void __launch_bounds__(V(64, 128)) changed_bound(int* x) { *x = 1; }

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(V(2, 1), V(1, 2), 1) changed_cluster(int* x) { *x = 1; }
extern "C" __global__ void __launch_bounds__(64, 1, V(2, 4)) changed_most_blocks(int* x) { *x = 1; }
KERNEL(changed_member_mask) { X = __shfl_xor_sync(V(0xffff, 0xff), X, 1); }
#endif

// The cure for narrow-access: neighbouring accesses of a thread that one wide access would do.
// sass: arch sm_90

// A trap: a float pointer promises only 4-byte alignment, so four neighbours take four loads.
// sass: expect LDG == 4
// sass: forbid LDG.64|LDG.128
__global__ void __launch_bounds__(128) wide_load_before(float* sums, const float* x) {
  const float* v = x + 4 * threadIdx.x;
  sums[threadIdx.x] = v[0] + v[1] + v[2] + v[3];
}

// Load or store neighbours as one vector, such as a float4. The results are the same, but the
// address must be a multiple of the vector's size, here 16 bytes, or the kernel faults.
// sass: expect LDG == 1
// sass: every LDG is LDG.128
__global__ void __launch_bounds__(128) wide_load_after(float* sums, const float* x) {
  float4 v = reinterpret_cast<const float4*>(x)[threadIdx.x];
  sums[threadIdx.x] = v.x + v.y + v.z + v.w;
}

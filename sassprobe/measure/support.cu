// The kernels that make the inputs of `equals` and compare its results, on the GPU or the CPU.

// One number within an argument or a result. measure/equivalence.py builds these.
struct Lane {
  unsigned long long start, stride, size;  // in bytes
  unsigned long long bits, mantissa;       // a mantissa of 0 marks an integer
  unsigned long long kind;
  unsigned long long mode, divisor;
  unsigned long long first_edge, edges;
  unsigned long long has_range, lowest, span;  // its ranks are from lowest to lowest + span
};
enum Kind { UNSIGNED, SIGNED, BOOL, FLOAT, BFLOAT };
enum Mode { SWEEP, CROSS_EDGES, ANY_EDGE, RANDOM, SHORT };

// SplitMix64's finaliser.
static __device__ unsigned long long mix(unsigned long long x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

static __device__ unsigned long long mask(unsigned bits) { return ~0ull >> (64 - bits); }

// A value's place among all bit patterns, in the order of their values. As in backends/layouts.py.
static __device__ unsigned long long rank_of(const Lane& lane, unsigned long long value) {
  unsigned long long sign = 1ull << (lane.bits - 1);
  if (lane.mantissa && (value & sign)) return ~value & mask(lane.bits);
  return lane.mantissa || lane.kind == SIGNED ? value ^ sign : value;
}

static __device__ unsigned long long value_at(const Lane& lane, unsigned long long rank) {
  unsigned long long sign = 1ull << (lane.bits - 1);
  if (lane.mantissa && !(rank & sign)) return ~rank;
  return lane.mantissa || lane.kind == SIGNED ? rank ^ sign : rank;
}

// Raw bits alone would make nearly every float huge or tiny, so half are of everyday size.
static __device__ unsigned long long random_value(const Lane& lane, const unsigned long long* edges,
                                                  unsigned long long key) {
  unsigned long long value = mix(key), choice = mix(value);
  unsigned dice = choice >> 8, bits = lane.bits, mantissa = lane.mantissa;
  if (choice % 8 == 0) return edges[lane.first_edge + dice % unsigned(lane.edges)];
  if (choice % 8 < 4) return value;
  if (!mantissa) return static_cast<long long>(value) >> (63 - dice % bits);
  unsigned long long exponent = mask(bits - mantissa - 2) - 6 + dice % 16;
  return (value & (mask(mantissa) | 1ull << (bits - 1))) | exponent << mantissa;
}

// The values with at most 16 significant bits, and their neighbours. Ties, and the bounds of every
// narrower format, are among them. The index gives the 16 bits, and then one of four variants.
static __device__ unsigned long long short_value(const Lane& lane, unsigned index,
                                                 unsigned long long key) {
  const unsigned digits = index * unsigned(lane.divisor) & 0xFFFF, variant = index >> 16 & 3;
  const int step = variant == 1 ? 1 : variant == 2 ? -1 : 0;
  if (lane.bits <= 16) return digits;
  if (!lane.mantissa) {
    const unsigned long long highest = static_cast<unsigned long long>(digits) << (lane.bits - 16);
    if (variant == 3) return highest >> mix(key) % 16;
    return variant ? highest - (variant == 2) : static_cast<short>(digits);
  }
  const unsigned single = digits << 16 | (variant == 3 ? mix(key) & 0xF000 : 0);
  return (lane.bits == 32 ? single : __double_as_longlong(__uint_as_float(single))) + step;
}

extern "C" __global__ void sassprobe_fill(char* out, const Lane* lanes, int lane_count,
                                          const unsigned long long* edges,
                                          unsigned long long first, unsigned count,
                                          unsigned long long seed) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned long long index = first + i % count;
  for (int n = 0; n < lane_count; ++n) {
    const Lane& lane = lanes[n];
    unsigned long long key = mix(seed + n) + index * 0x9E3779B97F4A7C15, value;
    if (lane.mode == SWEEP) {
      // A sweep has at most 2^32 inputs, and division in 32 bits is much the quicker.
      const unsigned span = lane.span, quotient = unsigned(index) / unsigned(lane.divisor);
      value = lane.divisor >> 32 ? 0 : span & (span + 1) ? quotient % (span + 1) : quotient & span;
      if (lane.has_range) value = value_at(lane, lane.lowest + value);
    } else if (lane.mode == RANDOM || lane.mode == SHORT) {
      value = lane.mode == SHORT ? short_value(lane, index, key) : random_value(lane, edges, key);
      value &= mask(lane.bits);
      if (lane.has_range && rank_of(lane, value) - lane.lowest > lane.span) {
        value = value_at(lane, lane.lowest + mix(~key) % (lane.span + 1));
      }
    } else {
      unsigned pick = lane.mode == ANY_EDGE ? unsigned(mix(key)) : unsigned(index) / unsigned(lane.divisor);
      value = edges[lane.first_edge + pick % unsigned(lane.edges)];
    }
    value &= mask(lane.bits);
    char* at = out + lane.start + i * lane.stride;
    if (lane.size == 4) *reinterpret_cast<unsigned*>(at) = value;
    else if (lane.size == 8) *reinterpret_cast<unsigned long long*>(at) = value;
    else if (lane.size == 2) *reinterpret_cast<unsigned short*>(at) = value;
    else *at = value;
  }
}

static __device__ unsigned long long load(const char* base, const Lane& lane, unsigned i) {
  const char* at = base + lane.start + i * lane.stride;
  if (lane.size == 4) return *reinterpret_cast<const unsigned*>(at);
  if (lane.size == 8) return *reinterpret_cast<const unsigned long long*>(at);
  if (lane.size == 2) return *reinterpret_cast<const unsigned short*>(at);
  return *reinterpret_cast<const unsigned char*>(at);
}

static __device__ double number(const Lane& lane, unsigned long long bits) {
  if (lane.kind == SIGNED) return static_cast<long long>(bits << (64 - lane.bits)) >> (64 - lane.bits);
  if (!lane.mantissa) return bits;
  if (lane.size == 8) return __longlong_as_double(bits);
  if (lane.size == 4) return __uint_as_float(bits);
  if (lane.kind == BFLOAT) return __uint_as_float(bits << 16);
  float widened;
  asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"(static_cast<unsigned short>(bits)));
  return widened;
}

struct Errors { double ulp, absolute, relative; };

// Any NaN is near any other, the zeros are equal, and an infinity is near only itself.
// backends/distances.py does the same on the host.
static __device__ Errors errors_of(const Lane& lane, unsigned long long a, unsigned long long b) {
  const double ours = number(lane, a), theirs = number(lane, b), far = INFINITY;
  const unsigned long long x = rank_of(lane, a), y = rank_of(lane, b);
  unsigned long long steps = x > y ? x - y : y - x;
  if (lane.mantissa && (a ^ b) >> (lane.bits - 1)) --steps;  // the two zeros are one step
  if (!steps || (isnan(ours) && isnan(theirs))) return {0, 0, 0};
  if (!isfinite(ours) || !isfinite(theirs)) return {far, far, far};
  const double absolute = lane.mantissa ? fabs(ours - theirs) : steps;
  return {lane.mantissa ? steps : far, absolute, absolute / fabs(theirs)};
}

struct Tally {
  unsigned long long first_failure;
  unsigned long long worst;  // whether it fails, its score's leading bits, and its index inverted
  unsigned long long failures;
};
constexpr int INDEX_BITS = 26;

// A negative bound is not given. One that holds is enough, and without any the bits must match.
extern "C" __global__ void sassprobe_compare(const char* ours, const char* theirs, const Lane* lanes,
                                             int lane_count, unsigned count, double ulp,
                                             double absolute, double relative, Tally* tally) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const int bounds = (ulp >= 0) + (absolute >= 0) + (relative >= 0);
  unsigned long long worst = 0;
  for (int n = 0; n < lane_count && i < count; ++n) {
    const unsigned long long a = load(ours, lanes[n], i), b = load(theirs, lanes[n], i);
    if (a == b) continue;
    const Errors errors = errors_of(lanes[n], a, b);
    unsigned long long fails = 1;
    double score = bounds ? INFINITY : lanes[n].mantissa ? errors.ulp : errors.absolute;
    const auto hold = [&](double error, double bound) {
      if (bound < 0) return;
      fails &= error > bound;
      score = fmin(score, bounds > 1 ? error / bound : error);
    };
    hold(errors.ulp, ulp), hold(errors.absolute, absolute), hold(errors.relative, relative);
    worst = max(worst, fails << 63 | (__double_as_longlong(score) & ~mask(INDEX_BITS)) | (~i & mask(INDEX_BITS)));
  }
  // Reading first spares most of the atomics.
  const volatile Tally& seen = *tally;
  if (worst > seen.worst) atomicMax(&tally->worst, worst);
  if (worst >> 63 && i < seen.first_failure) atomicMin(&tally->first_failure, i);
  const int failures = __syncthreads_count(worst >> 63);
  if (failures && threadIdx.x == 0) atomicAdd(&tally->failures, failures);
}

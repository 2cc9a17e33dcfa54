// The kernels that run and time a __device__ probe. harness.py appends the macros at the end of
// this file to the probe's source.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace sassprobe_harness {

#define SASSPROBE_INLINE __device__ __forceinline__

template <class T> struct Value { using type = T; };
template <class T> struct Value<const T> : Value<T> {};
template <class T> struct Value<const T&> : Value<T> {};
template <class T> struct Value<T&> {
  static_assert(!sizeof(T), "sassprobe: it writes through a reference; return the value instead");
};
template <class T> struct Value<T*> {
  static_assert(!sizeof(T*), "sassprobe: it takes or returns a pointer; use a kernel and a run directive");
};
template <> struct Value<void> { using type = void; };
template <class T> __device__ T some();
template <class T> __device__ T copy_of(T);

template <int... I> struct Indices {};
template <int N, int... I> struct Count : Count<N - 1, N - 1, I...> {};
template <int... I> struct Count<0, I...> { using type = Indices<I...>; };

template <class Probe, class Signature = decltype(Probe::sassprobe_declared)> struct Shape;
template <class Probe, class... A> struct Shape<Probe, void(A...)> {
  static_assert(sizeof...(A) > 0, "sassprobe: it takes no arguments, so there is nothing to vary");
  using Result = typename Value<decltype(Probe::sassprobe_call(some<typename Value<A>::type>()...))>::type;
  using Positions = typename Count<sizeof...(A)>::type;
  template <template <class, class, class...> class Use>
  using With = Use<Probe, Positions, typename Value<A>::type...>;
};

// ---- Describing a type as lanes: the numbers in it, each with a kind, a size and an offset ----

// The same letters as in backends/layouts.py. A class that we cannot look into counts as unsigned words.
template <class T> struct Kind {
  static constexpr int size = sizeof(T) % 4 == 0 ? 4 : sizeof(T) % 2 == 0 ? 2 : 1;
  static constexpr char letter = 'u';
};
#define SASSPROBE_KIND(T, letter_, size_) \
  template <> struct Kind<T> { static constexpr int size = size_; static constexpr char letter = letter_; };
SASSPROBE_KIND(bool, '?', 1)
SASSPROBE_KIND(char, char(-1) < 0 ? 'i' : 'u', 1)
SASSPROBE_KIND(signed char, 'i', 1)
SASSPROBE_KIND(short, 'i', 2)
SASSPROBE_KIND(int, 'i', 4)
SASSPROBE_KIND(long, 'i', 8)
SASSPROBE_KIND(long long, 'i', 8)
SASSPROBE_KIND(unsigned long, 'u', 8)
SASSPROBE_KIND(unsigned long long, 'u', 8)
SASSPROBE_KIND(float, 'f', 4)
SASSPROBE_KIND(double, 'f', 8)
SASSPROBE_KIND(__half, 'f', 2)
SASSPROBE_KIND(__half2, 'f', 2)
SASSPROBE_KIND(__nv_bfloat16, 'b', 2)
SASSPROBE_KIND(__nv_bfloat162, 'b', 2)

template <class T> constexpr bool is_leaf = !__is_aggregate(T) || __is_union(T);
template <bool> struct Only {};
template <> struct Only<true> { using type = int; };

template <class T> struct alignas(T) Bytes {
  unsigned char byte[sizeof(T)];
  SASSPROBE_INLINE T& value() { return reinterpret_cast<T&>(*this); }
};

// Initialises one leaf of an aggregate, at any depth, with a mark by which it can be found.
struct Marker {
  int* leaves;
  int number;
  template <class T, typename Only<is_leaf<T>>::type = 0> SASSPROBE_INLINE operator T() const {
    using Checked = typename Value<T>::type;
    int* leaf = leaves + 3 * number;
    leaf[0] = Kind<Checked>::letter, leaf[1] = Kind<Checked>::size, leaf[2] = sizeof(T);
    Bytes<T> mark;
    for (unsigned char& byte : mark.byte) byte = Kind<Checked>::letter == '?' ? 1 : 0x80 + number;
    return mark.value();
  }
};

template <class T, int... I>
__device__ auto takes(Indices<I...>) -> decltype(T{Marker{nullptr, I}...}, char());
template <class T> __device__ int takes(...);
template <class T, int N = 0> constexpr __device__ int count_leaves() {
  if constexpr (N < 64 && sizeof(takes<T>(typename Count<N + 1>::type())) == 1) return count_leaves<T, N + 1>();
  else return N;
}

// Writes the size, the number of leaves, three numbers for each, and then the marked bytes.
template <class T, int... I> SASSPROBE_INLINE int* describe(int* out, Indices<I...>) {
  static_assert(sizeof...(I) < 64, "sassprobe: a struct has too many members; use a run directive");
  out[0] = sizeof(T), out[1] = sizeof...(I);
  int* bytes = out + 2 + 3 * sizeof...(I);
  Bytes<T> marked = {};
  if constexpr (is_leaf<T>) marked.value() = Marker{out + 2, 0}.operator T();
  else marked.value() = T{Marker{out + 2, I}...};
  for (unsigned i = 0; i < sizeof(T); ++i) bytes[i] = marked.byte[i];
  return bytes + sizeof(T);
}
template <class T> SASSPROBE_INLINE int* describe(int* out) {
  if constexpr (is_leaf<T>) return describe<T>(out, Indices<0>());
  else return describe<T>(out, typename Count<count_leaves<T>()>::type());
}

// ---- Running and timing ----

// The first bytes of the seed again, as a kernel's parameter, which is the same for all threads.
struct Uniform { unsigned long long words[8]; };

template <class T> constexpr bool is_wide = sizeof(T) == 8 && Kind<T>::size == 8;
template <bool Wide> struct WordOf { using type = unsigned; };
template <> struct WordOf<true> { using type = unsigned long long; };

SASSPROBE_INLINE void pin(unsigned& word) { asm volatile("" : "+r"(word)); }
SASSPROBE_INLINE void pin(unsigned long long& word) { asm volatile("" : "+l"(word)); }

SASSPROBE_INLINE unsigned hidden(unsigned word, float zero) {
  return __float_as_uint(__fadd_rn(__uint_as_float(word), zero));
}
SASSPROBE_INLINE unsigned long long hidden(unsigned long long word, float zero) {
  unsigned long long high = hidden(unsigned(word >> 32), zero);
  return high << 32 | hidden(unsigned(word), zero);
}

// Its instances' names say which type each function returns.
template <class Probe, class R> __global__ void result_of() {}

template <class Probe, class Positions, class... A> struct Harness;
template <class Probe, int... I, class... A> struct Harness<Probe, Indices<I...>, A...> {
  using R = typename Shape<Probe>::Result;
  using SassprobeResult = R;  // for the macros below, which are expanded among the user's own
  static_assert(!__is_same(R, void), "sassprobe: it returns nothing; return its result");

  static SASSPROBE_INLINE void describe_all(int* out) {
    *out++ = sizeof...(A);
    ((out = describe<A>(out)), ...);
    describe<R>(out);
  }

  template <int Position> static constexpr unsigned bytes_before = ((I < Position ? sizeof(A) : 0) + ...);

  // Each argument has an array of its own, `capacity` long. Memory hides the values from the compiler.
  static SASSPROBE_INLINE void apply(const char* in, char* out, unsigned long long capacity) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    reinterpret_cast<R*>(out)[i] =
        Probe::sassprobe_call(reinterpret_cast<const A*>(in + capacity * bytes_before<I>)[i]...);
  }

  // Halves of a double would be moved together and apart again in each iteration.
  using Word = typename WordOf<(is_wide<R> && ... && is_wide<A>)>::type;
  template <class T> static constexpr int words_of = (sizeof(T) + sizeof(Word) - 1) / sizeof(Word);
  template <int Position> static constexpr int words_before = ((I < Position ? words_of<A> : 0) + ...);
  static constexpr int W = words_before<sizeof...(A)>, RW = words_of<R>;

  template <class T> static SASSPROBE_INLINE T from_words(const Word* words) {
    if constexpr (__is_same(T, bool)) return words[0] != 0;
    Bytes<T> bytes;
    memcpy(&bytes, words, sizeof(T));
    return bytes.value();
  }

  // The result becomes the first words of the next call's arguments. The compiler hoists or shares
  // work on the other words if it can, so there are several ways to feed them, and the SASS decides.
  // Feed 4 also hides the result, for a probe that ptxas can cancel against itself, as in ||x||.
  // Feed 5 gives all chains the same other words: three fresh registers would slow an FMA by a third.
  // Feed 6 also takes the second argument from a parameter. Reuse ends whenever the scheduler changes
  // warps, and the register banks cannot then feed a DFMA in its two cycles.
  static constexpr bool has_uniform = sizeof...(A) > 2 && RW <= words_before<1> && W * sizeof(Word) <= sizeof(Uniform);
  template <int Feed, int Chains> static constexpr bool can_feed =
      Feed == 0 || Feed == 4 || (W > RW && (Feed < 5 || Chains > 1) && (Feed != 6 || has_uniform));

  template <int Feed> static SASSPROBE_INLINE void step(Word (&w)[W], float zero) {
    R result = Probe::sassprobe_call(from_words<A>(w + words_before<I>)...);
    Word r[RW] = {};
    memcpy(r, &result, sizeof(R));
#pragma unroll
    for (int j = W - 1; j >= RW; --j) {
      if (Feed == 1) w[j] = w[j - RW];
      if (Feed == 2 || Feed == 4) w[j] = hidden(w[j], zero);
      if (Feed == 3) w[j] += w[0];
    }
#pragma unroll
    for (int j = 0; j < RW; ++j) {
      w[j % W] = j < W ? r[j] : w[j % W] ^ r[j];
      if (j < W && Feed == 4) w[j % W] = hidden(w[j % W], zero);
      if (j < W) pin(w[j % W]);
    }
  }

  template <int Feed, int Chains, int Steps>
  static SASSPROBE_INLINE void time(void* start, long long* clocks, int iterations, float zero, Uniform uniform) {
    if constexpr (can_feed<Feed, Chains>) {
      // An offset that only we know to be 0 keeps the values off the uniform datapath.
      volatile Word* seed = static_cast<Word*>(start) + threadIdx.x * __float_as_uint(zero);
      Word w[Chains][W];
#pragma unroll
      for (int i = 0; i < Chains * W; ++i) {
        const int j = i % W;
        if (Feed == 6 && j >= words_before<1> && j < words_before<2>) {
          w[i / W][j] = uniform.words[j * sizeof(Word) / 8] >> j * sizeof(Word) % 8 * 8;
        } else {
          w[i / W][j] = Feed >= 5 && i >= W && j >= RW ? w[0][j] : seed[j];
        }
      }
      long long began_ns, ended_ns;
      __syncthreads();
      asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began_ns));
      long long began = clock64();
#pragma unroll 1
      do {
#pragma unroll
        for (int i = 0; i < Chains * Steps; ++i) step<Feed>(w[i % Chains], zero);
      } while (--iterations);
      __syncthreads();
      long long ended = clock64();
      asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ended_ns));
      if (threadIdx.x == 0) clocks[2 * blockIdx.x] = ended - began, clocks[2 * blockIdx.x + 1] = ended_ns - began_ns;
#pragma unroll
      for (int i = 0; i < Chains * W; ++i) {
        if (Feed < 5 || i % W < RW) seed[W + i] = w[i / W][i % W];
      }
    }
  }
};

template <class Probe> using For = typename Shape<Probe>::template With<Harness>;

}  // namespace sassprobe_harness

#define SASSPROBE_BARE(...) __VA_ARGS__

// `name` is looked up within the struct, so every other name there has our prefix.
// The first choice is `name` with the template arguments, if it takes them.
#define SASSPROBE_FUNCTION(id, name, arguments, parameters)                                 \
  struct sassprobe_##id {                                                                   \
    static void sassprobe_declared parameters;                                              \
    template <class... SassprobeTypes>                                                      \
    static SASSPROBE_INLINE auto sassprobe_choose(int, SassprobeTypes... sassprobe_values)  \
        -> decltype(sassprobe_harness::copy_of(                                             \
            SASSPROBE_BARE name SASSPROBE_BARE arguments(sassprobe_values...))) {           \
      return SASSPROBE_BARE name SASSPROBE_BARE arguments(sassprobe_values...);             \
    }                                                                                       \
    template <class... SassprobeTypes>                                                      \
    static SASSPROBE_INLINE auto sassprobe_choose(long, SassprobeTypes... sassprobe_values) { \
      return SASSPROBE_BARE name(sassprobe_values...);                                      \
    }                                                                                       \
    template <class... SassprobeTypes>                                                      \
    static SASSPROBE_INLINE auto sassprobe_call(SassprobeTypes... sassprobe_values) {       \
      return sassprobe_choose(0, sassprobe_values...);                                      \
    }                                                                                       \
  };                                                                                        \
  extern "C" __global__ void sassprobe_describe_##id(int* out) {                            \
    sassprobe_harness::For<sassprobe_##id>::describe_all(out);                              \
  }

#define SASSPROBE_APPLY(id)                                                                 \
  extern "C" __global__ void sassprobe_apply_##id(const char* in, char* out,                \
                                                  unsigned long long capacity) {            \
    sassprobe_harness::For<sassprobe_##id>::apply(in, out, capacity);                       \
  }                                                                                         \
  template __global__ void sassprobe_harness::result_of<                                    \
      sassprobe_##id, sassprobe_harness::For<sassprobe_##id>::SassprobeResult>();

#define SASSPROBE_SAME_SIZE(id, other)                                                      \
  static_assert(sizeof(sassprobe_harness::For<sassprobe_##id>::SassprobeResult) ==          \
                    sizeof(sassprobe_harness::For<sassprobe_##other>::SassprobeResult),     \
                "sassprobe: the two results differ in size; give them the same type");

#define SASSPROBE_TIME(kernel, id, feed, chains, steps)                                     \
  extern "C" __global__ void __launch_bounds__(512, 1)                                      \
      kernel(void* seed, long long* clocks, int iterations, float zero,                     \
             sassprobe_harness::Uniform uniform) {                                          \
    sassprobe_harness::For<sassprobe_##id>::time<feed, chains, steps>(                      \
        seed, clocks, iterations, zero, uniform);                                           \
  }

// Write a loop's step once, for any vector width, and run it with the instructions that the serving machine has.
//
// A step's `At<lanes, Memory>(i, flags)` handles `lanes` values from index `i` on. It moves its input and output with
// `Memory::Load` and `Memory::Store`, and may set bits in `flags` to report a bad value without a branch.

#ifndef OPSHIP_OPS_SIMD_H_
#define OPSHIP_OPS_SIMD_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

// A step takes its instruction set from the function that it is inlined into.
#define OPSHIP_INLINE inline __attribute__((always_inline))

namespace opship::builtin {

template <class T, int lanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * lanes)));
};
template <class T, int lanes>
using Vector = typename VectorOf<T, lanes>::Type;
template <int lanes>
using Flags = Vector<int32_t, lanes>;

// Vectors travel by reference, since their calling convention depends on the instruction set.
struct Cached {
  template <class V>
  static OPSHIP_INLINE void Load(V& vector, const void* values) {
    std::memcpy(&vector, values, sizeof(vector));
  }
  template <class V>
  static OPSHIP_INLINE void Store(const V& vector, void* values) {
    std::memcpy(values, &vector, sizeof(vector));
  }
};

template <int lanes, class Memory, class Step>
OPSHIP_INLINE bool RunWholeVectors(const Step& step, int64_t& i, int64_t end) {
  Flags<lanes> flags = {};
  for (; i + lanes <= end; i += lanes) step.template At<lanes, Memory>(i, flags);
  int32_t any = 0;
  for (int lane = 0; lane < lanes; ++lane) any |= flags[lane];
  return any != 0;
}

// Vectors start at multiples of `lanes`, and single values fill the ends. The step is a copy, so that the compiler
// keeps its fields in registers.
template <int lanes, class Memory, class Step>
OPSHIP_INLINE bool Sweep(const Step step, int64_t i, int64_t end) {
  bool flagged = RunWholeVectors<1, Cached>(step, i, std::min(end, (i + lanes - 1) / lanes * lanes));
  flagged |= RunWholeVectors<lanes, Memory>(step, i, end);
  flagged |= RunWholeVectors<1, Cached>(step, i, end);
  return flagged;
}

// Four lanes fit SSE2 and NEON, which every 64-bit processor has.
template <class Step>
bool SweepBaseline(const Step& step, int64_t begin, int64_t end) {
  return Sweep<4, Cached>(step, begin, end);
}

#ifdef __x86_64__
inline const bool kHasAvx2 = (__builtin_cpu_init(), __builtin_cpu_supports("avx2"));

// An ordinary store first reads the cache line that it overwrites. These go straight to memory, which saves a third of
// the traffic. They need the alignment that TensorFlow gives to every new tensor.
struct Streamed {
  template <class V>
  static OPSHIP_INLINE void Load(V& vector, const void* values) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(values) + 2048));
    Cached::Load(vector, values);
  }
  template <class V>
  __attribute__((target("avx2"))) static void Store(const V& vector, void* values) {
    // In assembly, because <immintrin.h> would add a second to the build.
    asm("vmovntps %1, %0" : "=m"(*static_cast<V*>(values)) : "x"(vector));
  }
  static void Finish() { asm volatile("sfence" ::: "memory"); }
};

template <class Memory, class Step>
__attribute__((target("avx2"))) bool SweepAvx2(const Step& step, int64_t begin, int64_t end) {
  return Sweep<8, Memory>(step, begin, end);
}
#endif

// From 16 MB on, an output and its input together leave the cache before the next op can read them.
inline constexpr int64_t kStreamedFromValues = 4 << 20;

// Runs [begin, end) of a sweep over `total` values, and returns whether the step flagged any.
template <class Step>
bool SweepFastest(const Step& step, int64_t begin, int64_t end, [[maybe_unused]] int64_t total) {
#ifdef __x86_64__
  if (kHasAvx2 && total >= kStreamedFromValues) {
    const bool flagged = SweepAvx2<Streamed>(step, begin, end);
    Streamed::Finish();
    return flagged;
  }
  if (kHasAvx2) return SweepAvx2<Cached>(step, begin, end);
#endif
  return SweepBaseline(step, begin, end);
}

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_SIMD_H_

// Write a loop once, for any vector width, and run it with the widest instructions that the serving machine has.

#ifndef OPSHIP_OPS_SIMD_H_
#define OPSHIP_OPS_SIMD_H_

#include <cstdint>
#include <cstring>

// A loop takes its instruction set from the function that it is inlined into.
#define OPSHIP_INLINE inline __attribute__((always_inline))

namespace opship::builtin {

template <class T, int lanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * lanes)));
};
template <class T, int lanes>
using Vector = typename VectorOf<T, lanes>::Type;

// Vectors travel by reference, since their calling convention depends on the instruction set.
template <class V, class T>
OPSHIP_INLINE void Load(V& vector, const T* values) {
  std::memcpy(&vector, values, sizeof(vector));
}
template <class V, class T>
OPSHIP_INLINE void Store(const V& vector, T* values) {
  std::memcpy(values, &vector, sizeof(vector));
}

// Calls `step.At<lanes>(i)` across [begin, end), and `step.At<1>(i)` for what is left over. The step is a copy, so
// that the compiler keeps its fields in registers.
template <int lanes, class Step>
OPSHIP_INLINE Step Sweep(const Step& original, int64_t begin, int64_t end) {
  Step step = original;
  for (; begin + lanes <= end; begin += lanes) step.template At<lanes>(begin);
  for (; begin < end; ++begin) step.template At<1>(begin);
  return step;
}

// Four lanes fit SSE2 and NEON, which every 64-bit processor has.
template <class Step>
Step SweepBaseline(const Step& step, int64_t begin, int64_t end) {
  return Sweep<4>(step, begin, end);
}

#ifdef __x86_64__
template <class Step>
__attribute__((target("avx2"))) Step SweepAvx2(const Step& step, int64_t begin, int64_t end) {
  return Sweep<8>(step, begin, end);
}

inline const bool kHasAvx2 = (__builtin_cpu_init(), __builtin_cpu_supports("avx2"));
#endif

// Returns the step as the sweep left it.
template <class Step>
Step SweepFastest(const Step& step, int64_t begin, int64_t end) {
#ifdef __x86_64__
  if (kHasAvx2) return SweepAvx2(step, begin, end);
#endif
  return SweepBaseline(step, begin, end);
}

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_SIMD_H_

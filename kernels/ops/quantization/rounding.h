// The arithmetic of the quantization ops, as steps for a sweep. It needs no TensorFlow, so a test can try every float.

#ifndef OPSHIP_OPS_QUANTIZATION_ROUNDING_H_
#define OPSHIP_OPS_QUANTIZATION_ROUNDING_H_

#include <cstdint>

#include "../simd.h"

namespace opship::builtin {

// Rounds halves away from zero. `values` must fit int32. Adding 0.5 would carry 0.49999997 up to 1; adding the float
// just below 0.5 and truncating is right for every float.
template <class Floats, class Ints>
OPSHIP_INLINE void Round(const Floats& values, Ints& rounded) {
  constexpr int32_t kJustBelowHalf = 0x3effffff;
  const Ints nudge = (reinterpret_cast<Ints>(values) & INT32_MIN) | kJustBelowHalf;
  rounded = __builtin_convertvector(values + reinterpret_cast<Floats>(nudge), Ints);
}

struct QuantizeStep {
  const float* input;
  int32_t* output;

  // Gives INT32_MIN for NaN, and flags it.
  template <int lanes, class Memory>
  OPSHIP_INLINE void At(int64_t i, Flags<lanes>& nan) const {
    using Floats = Vector<float, lanes>;
    using Ints = Vector<int32_t, lanes>;
    Floats values;
    Ints rounded;
    Memory::Load(values, input + i);
    const Floats lowest = Floats{} - 0x1p31f;
    const Ints too_high = values >= 0x1p31f;
    const Floats not_too_low = values > lowest ? values : lowest;
    Round(reinterpret_cast<Floats>(reinterpret_cast<Ints>(not_too_low) & ~too_high), rounded);
    Memory::Store(rounded | (too_high & INT32_MAX), output + i);
    nan |= values != values;
  }
};

struct FakeQuantizeStep {
  const float* input;
  float* output;
  float step, low, high;

  template <int lanes, class Memory>
  OPSHIP_INLINE void At(int64_t i, Flags<lanes>&) const {
    using Floats = Vector<float, lanes>;
    using Ints = Vector<int32_t, lanes>;
    Floats values;
    Ints rounded;
    Memory::Load(values, input + i);
    const Floats steps = values / step;
    // From 2^23 steps on, floats are no finer than the grid, so they pass unrounded. So does NaN.
    const Ints roundable = reinterpret_cast<Floats>(reinterpret_cast<Ints>(steps) & INT32_MAX) < 0x1p23f;
    Round(reinterpret_cast<Floats>(reinterpret_cast<Ints>(steps) & roundable), rounded);
    values = roundable ? __builtin_convertvector(rounded, Floats) * step : values;
    const Floats lowest = Floats{} + low, highest = Floats{} + high;
    values = lowest > values ? lowest : values;
    Memory::Store(highest < values ? highest : values, output + i);
  }
};

struct StraightThroughStep {
  const float* gradient;
  const float* input;
  float* output;
  float low, high;

  template <int lanes, class Memory>
  OPSHIP_INLINE void At(int64_t i, Flags<lanes>&) const {
    Vector<float, lanes> values;
    Vector<int32_t, lanes> gradient_bits;
    Memory::Load(values, input + i);
    Memory::Load(gradient_bits, gradient + i);
    Memory::Store(gradient_bits & (values >= low) & (values <= high), output + i);
  }
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_QUANTIZATION_ROUNDING_H_

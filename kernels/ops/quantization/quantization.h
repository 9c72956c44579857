#ifndef OPSHIP_OPS_QUANTIZATION_QUANTIZATION_H_
#define OPSHIP_OPS_QUANTIZATION_QUANTIZATION_H_

#include <algorithm>
#include <cmath>

#include "../memory.h"
#include "opship/op.h"
#include "rounding.h"

namespace opship::builtin {

inline void Quantize(Call& call) {
  const auto input = call.Input<float>("input");
  const auto output = LargeOutput<int32_t>(call, "output", input.shape());
  call.ParallelFor(input.size(), /*cycles=*/1, [&](int64_t begin, int64_t end) {
    if (!SweepFastest(QuantizeStep{input.data(), output.data()}, begin, end, input.size())) return;
    const float* nan = std::find_if(input.begin() + begin, input.end(), [](float x) { return std::isnan(x); });
    throw InvalidArgument("input must hold numbers, found NaN at flat index ", nan - input.begin());
  });
}

inline void FakeQuantize(Call& call) {
  const auto input = call.Input<float>("input");
  const float step = call.Scalar<float>("step"), low = call.Scalar<float>("low"), high = call.Scalar<float>("high");
  if (!std::isnormal(step) || step < 0) throw InvalidArgument("step must be positive and finite, found ", step);
  if (!(low <= high)) throw InvalidArgument("low must not be above high, found ", low, " and ", high);
  const auto output = LargeOutput<float>(call, "output", input.shape());
  call.ParallelFor(input.size(), /*cycles=*/1, [&](int64_t begin, int64_t end) {
    SweepFastest(FakeQuantizeStep{input.data(), output.data(), step, low, high}, begin, end, input.size());
  });
}

inline void FakeQuantizeGradient(Call& call) {
  const auto gradient = call.Input<float>("gradient"), input = call.Input<float>("input");
  const float low = call.Scalar<float>("low"), high = call.Scalar<float>("high");
  if (gradient.shape() != input.shape()) {
    throw InvalidArgument("gradient must have the shape of input, ", input.shape(), ", found ", gradient.shape());
  }
  const auto output = LargeOutput<float>(call, "output", input.shape());
  call.ParallelFor(input.size(), /*cycles=*/1, [&](int64_t begin, int64_t end) {
    SweepFastest(StraightThroughStep{gradient.data(), input.data(), output.data(), low, high}, begin, end,
                 input.size());
  });
}

OPSHIP_OP("Opship>Quantize", Quantize).Input("input: float").Output("output: int32", Like("input"));

OPSHIP_OP("Opship>FakeQuantize", FakeQuantize)
    .Input("input: float")
    .Input("step: float")
    .Input("low: float")
    .Input("high: float")
    .Output("output: float", Like("input"));

OPSHIP_OP("Opship>FakeQuantizeGradient", FakeQuantizeGradient)
    .Input("gradient: float")
    .Input("input: float")
    .Input("low: float")
    .Input("high: float")
    .Output("output: float", Like("input"));

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_QUANTIZATION_QUANTIZATION_H_

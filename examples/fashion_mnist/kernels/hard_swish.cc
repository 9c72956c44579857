// The hard swish activation, x * clamp(x / 6 + 1 / 2, 0, 1), and its gradient.

#include <algorithm>

#include "opship/op.h"

namespace {

void HardSwish(opship::Call& call) {
  const auto x = call.Input<float>("x");
  const auto y = call.Output<float>("y", x.shape());
  for (int64_t i = 0; i < x.size(); ++i) y[i] = x[i] * std::clamp(x[i] / 6 + 0.5f, 0.0f, 1.0f);
}

void HardSwishSlope(opship::Call& call) {
  const auto x = call.Input<float>("x");
  const auto slope = call.Output<float>("slope", x.shape());
  for (int64_t i = 0; i < x.size(); ++i) slope[i] = x[i] <= -3 ? 0 : x[i] >= 3 ? 1 : x[i] / 3 + 0.5f;
}

OPSHIP_OP("HardSwish", HardSwish).Input("x: float").Output("y: float", opship::Like("x"));
OPSHIP_OP("HardSwishSlope", HardSwishSlope).Input("x: float").Output("slope: float", opship::Like("x"));

}  // namespace

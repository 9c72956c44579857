// The op that most tutorials write, as the baseline for Quantize.

#include <cmath>

#include "opship/op.h"

void ScalarRound(opship::Call& call) {
  const auto input = call.Input<float>("input");
  const auto output = call.Output<int32_t>("output", input.shape());
  for (int64_t i = 0; i < input.size(); ++i) output[i] = static_cast<int32_t>(std::round(input[i]));
}

OPSHIP_OP("ScalarRound", ScalarRound).Input("input: float").Output("output: int32", opship::Like("input"));

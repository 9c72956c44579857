// An op with a gradient, and a resource whose state is learnt in training and served with the model.

#include <algorithm>
#include <cmath>

#include "opship/resource.h"

// sign(x) * log(1 + |x|): it tames large values and leaves small ones nearly as they are.
void SignedLog(opship::Call& call) {
  const auto x = call.Input<float>("x");
  const auto y = call.Output<float>("y", x.shape());
  std::transform(x.begin(), x.end(), y.begin(),
                 [](float value) { return std::copysign(std::log1p(std::abs(value)), value); });
}

OPSHIP_OP("SignedLog", SignedLog).Input("x: float").Output("y: float", opship::Like("x"));

// The largest magnitude seen so far.
class Peak {
 public:
  void Observe(opship::Call& call) {
    for (const float value : call.Input<float>("values")) peak_ = std::max(peak_, std::abs(value));
  }
  void Export(opship::Call& call) const { call.SetScalar("peak", peak_); }
  void Import(opship::Call& call) { peak_ = call.Scalar<float>("peak"); }

 private:
  float peak_ = 1;
};

OPSHIP_RESOURCE("Peak", Peak).State("peak: float");
OPSHIP_METHOD("ObservePeak", &Peak::Observe).Input("values: float");
OPSHIP_METHOD("ReadPeak", &Peak::Export).Output("peak: float", opship::Rank(0));

#include "opship/resource.h"

class Watched {
 public:
  void Watch(opship::Call& call) {
    for (const float value : call.Input<float>("rows")) peak_ = std::max(peak_, value);
  }
  // Gives each value a number that depends on all that came before it.
  void Number(opship::Call& call) {
    for (float& number : call.Output<float>("numbers", call.Input<float>("rows").shape())) number = ++count_ % 7;
  }
  void Export(opship::Call& call) const { call.SetScalar("peak", peak_), call.SetScalar("count", count_); }
  void Import(opship::Call& call) { peak_ = call.Scalar<float>("peak"), count_ = call.Scalar<int64_t>("count"); }

 private:
  float peak_ = 0;
  int64_t count_ = 0;
};

OPSHIP_RESOURCE("Watched", Watched).State("peak: float").State("count: int64");
OPSHIP_METHOD("WatchRows", &Watched::Watch).Input("rows: float");
OPSHIP_METHOD("NumberRows", &Watched::Number).Input("rows: float").Output("numbers: float", opship::Like("rows"));

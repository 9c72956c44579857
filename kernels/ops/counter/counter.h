#ifndef OPSHIP_OPS_COUNTER_COUNTER_H_
#define OPSHIP_OPS_COUNTER_COUNTER_H_

#include "opship/resource.h"

namespace opship::builtin {

class Counter {
 public:
  void Increment(Call& call) {
    const int64_t amount = call.Scalar<int64_t>("amount");
    int64_t sum;
    if (__builtin_add_overflow(count_, amount, &sum)) {
      throw InvalidArgument("The count must fit int64, but ", count_, " + ", amount, " does not");
    }
    call.SetScalar("count", sum);
    count_ = sum;
  }

  void Export(Call& call) const { call.SetScalar("count", count_); }
  void Import(Call& call) { count_ = call.Scalar<int64_t>("count"); }
  void Reset(Call&) { count_ = 0; }

 private:
  int64_t count_ = 0;
};

OPSHIP_RESOURCE("Opship>Counter", Counter).State("count: int64");
OPSHIP_METHOD("Opship>IncrementCounter", &Counter::Increment).Input("amount: int64").Output("count: int64", Rank(0));
OPSHIP_METHOD("Opship>CounterValue", &Counter::Export).Output("count: int64", Rank(0));
OPSHIP_METHOD("Opship>ResetCounter", &Counter::Reset);

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_COUNTER_COUNTER_H_

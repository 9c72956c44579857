#ifndef OPSHIP_OPS_ACCUMULATOR_ACCUMULATOR_H_
#define OPSHIP_OPS_ACCUMULATOR_ACCUMULATOR_H_

#include <algorithm>
#include <vector>

#include "../memory.h"
#include "../simd.h"
#include "opship/resource.h"

namespace opship::builtin {

struct AccumulateStep {
  const float* matrix;
  double* sum;
  float* output;

  template <int lanes, class Memory>
  OPSHIP_INLINE void At(int64_t i, Flags<lanes>&) const {
    // A register holds half as many doubles as floats.
    constexpr int half = (lanes + 1) / 2;
    Add<half, Memory>(i);
    if constexpr (lanes > 1) Add<half, Memory>(i + half);
  }

  template <int lanes, class Memory>
  OPSHIP_INLINE void Add(int64_t i) const {
    using Floats = Vector<float, lanes>;
    using Doubles = Vector<double, lanes>;
    Floats values;
    Doubles sums;
    Memory::Load(values, matrix + i);
    Cached::Load(sums, sum + i);
    sums += __builtin_convertvector(values, Doubles);
    Cached::Store(sums, sum + i);
    Memory::Store(__builtin_convertvector(sums, Floats), output + i);
  }
};

// Sums in double precision: in float, ten million additions of 0.1 are off by 9%.
class MatrixAccumulator {
 public:
  void Accumulate(Call& call) {
    const Shape shape = call.Input<float>("matrix").shape();
    if (count_ > 0 && shape != shape_) {
      throw InvalidArgument("matrix must have the shape of those before it, ", shape_, ", found ", shape,
                            ". Reset the accumulator to change its shape.");
    }
    if (count_ == INT64_MAX) throw FailedPrecondition("The accumulator's count is at the limit of int64");
    const auto matrix = call.Input<float>("matrix", /*rank=*/2);
    const auto output = LargeOutput<float>(call, "sum", shape);
    if (count_ == 0) {
      sum_.assign(matrix.size(), 0);
      shape_ = shape;
    }
    call.ParallelFor(matrix.size(), /*cycles=*/1, [&](int64_t begin, int64_t end) {
      SweepFastest(AccumulateStep{matrix.data(), sum_.data(), output.data()}, begin, end, matrix.size());
    });
    ++count_;
  }

  void Value(Call& call) const { std::copy(sum_.begin(), sum_.end(), call.Output<float>("sum", shape_).begin()); }
  void Count(Call& call) const { call.SetScalar("count", count_); }

  void Mean(Call& call) const {
    if (count_ == 0) throw FailedPrecondition("The accumulator has no mean yet. Accumulate a matrix first.");
    const auto mean = call.Output<float>("mean", shape_);
    std::transform(sum_.begin(), sum_.end(), mean.begin(), [&](double sum) { return sum / count_; });
  }

  void Reset(Call&) { *this = MatrixAccumulator(); }

  void Export(Call& call) const {
    std::copy(sum_.begin(), sum_.end(), call.Output<double>("sum", shape_).begin());
    Count(call);
  }

  void Import(Call& call) {
    const auto sum = call.Input<double>("sum", /*rank=*/2);
    const int64_t count = call.Scalar<int64_t>("count");
    if (count < 0 || (count == 0 && sum.size() > 0)) {
      throw InvalidArgument("count must be positive for a sum of shape ", sum.shape(), ", found ", count);
    }
    sum_ = std::vector<double>(sum.begin(), sum.end());
    shape_ = sum.shape();
    count_ = count;
  }

 private:
  Shape shape_ = {0, 0};
  std::vector<double> sum_;
  int64_t count_ = 0;
};

OPSHIP_RESOURCE("Opship>MatrixAccumulator", MatrixAccumulator).State("sum: double").State("count: int64");
OPSHIP_METHOD("Opship>AccumulateMatrix", &MatrixAccumulator::Accumulate)
    .Input("matrix: float")
    .Output("sum: float", Like("matrix"));
OPSHIP_METHOD("Opship>MatrixAccumulatorValue", &MatrixAccumulator::Value).Output("sum: float", Rank(2));
OPSHIP_METHOD("Opship>MatrixAccumulatorCount", &MatrixAccumulator::Count).Output("count: int64", Rank(0));
OPSHIP_METHOD("Opship>MatrixAccumulatorMean", &MatrixAccumulator::Mean).Output("mean: float", Rank(2));
OPSHIP_METHOD("Opship>ResetMatrixAccumulator", &MatrixAccumulator::Reset);

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_ACCUMULATOR_ACCUMULATOR_H_

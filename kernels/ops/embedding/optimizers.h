#ifndef OPSHIP_OPS_EMBEDDING_OPTIMIZERS_H_
#define OPSHIP_OPS_EMBEDDING_OPTIMIZERS_H_

#include <cmath>
#include <string>

#include "opship/op.h"

namespace opship::builtin {

// One step for one row, with the formulas and the defaults of Keras. Every slot starts at zero.
struct Optimizer {
  // Each has as many slots as its number.
  enum Kind { kSgd, kAdagrad, kAdam } kind = kSgd;
  float rate = 0;

  static Optimizer Named(const std::string& name, float rate) {
    if (!std::isfinite(rate) || rate < 0) throw InvalidArgument("learning_rate must be 0 or more, found ", rate);
    return {name == "adam" ? kAdam : name == "adagrad" ? kAdagrad : kSgd, rate};
  }

  // With Adam's correction for its first steps folded into the rate.
  Optimizer AtStep(int64_t step) const {
    const double correction = std::sqrt(1 - std::pow(0.999, step)) / (1 - std::pow(0.9, step));
    return {kind, kind == kAdam ? static_cast<float>(rate * correction) : rate};
  }

  // Of a key that is repeated, Keras squares each gradient by itself. So `square` is the sum of those squares.
  void Update(float* values, float* slots, const Eigen::ArrayXf& gradient, const Eigen::ArrayXf& square) const {
    using Vector = Eigen::Map<Eigen::ArrayXf>;
    const int64_t dim = gradient.size();
    Vector row(values, dim);
    if (kind == kSgd) {
      row -= rate * gradient;
    } else if (kind == kAdagrad) {
      Vector squares(slots, dim);
      squares += square;
      row -= rate * gradient / (squares + (0.1f + 1e-7f)).sqrt();
    } else {
      Vector momentum(slots, dim), velocity(slots + dim, dim);
      momentum += (gradient - momentum) * 0.1f;
      velocity += (square - velocity) * 0.001f;
      row -= rate * momentum / (velocity.sqrt() + 1e-7f);
    }
  }
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_OPTIMIZERS_H_

#pragma once

#include "math/exp.h"
#include "ops/op.h"

namespace nonlin::ops {

template <class T>
struct Elu {
  static constexpr Param kParams[] = {factor("alpha", 1, "Minus the limit on the left.")};
  static constexpr About kAbout = {
      .name = "elu",
      .doc = "The exponential linear unit.",
      .formula = "x if x > 0, else alpha (exp(x) - 1)",
      .kinks = "At 0 the derivatives are those of the left side.",
      .params = kParams,
      .objection = [](const Params<double>& params, nonlin_pass pass) -> const char* {
        const bool ambiguous = pass == NONLIN_BACKWARD_FROM_OUTPUT && params[0] < 0;
        return ambiguous ? "alpha is negative, so the output does not determine the derivative; "
                           "use backward, with the input"
                         : nullptr;
      },
      .costly = true,
  };

  T alpha;
  Lift<T> lift;

  NL_FN explicit Elu(const T* params) : alpha(params[0]), lift(alpha) {}

  template <class V>
  NL_FN V value(V x) const {
    return select(x > 0, x, left_side(x).minus_one(lift) * (alpha * lift.down));
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    return joined<kOrder>(x > 0, left_side(x).value() * (alpha * lift.down));
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    return joined<kOrder>(y > 0, y + alpha);
  }

 private:
  // Meaningless, and never selected, for x > 0.
  template <class V>
  NL_FN Exponential<V> left_side(V x) const {
    return exponential(at_least(negative_abs(x), lift.lowest), lift);
  }

  template <int kOrder, class V>
  static NL_FN auto joined(typename V::Mask right, V left_derivative) {
    if constexpr (kOrder == 1) {
      return select(right, V(1), left_derivative);
    } else {
      return flat_where(right, left_derivative);
    }
  }
};

}  // namespace nonlin::ops

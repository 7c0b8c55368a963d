#pragma once

#include "math/tanh.h"
#include "ops/op.h"

namespace nonlin::ops {

template <class T>
struct Tanh {
  static constexpr About kAbout = {
      .name = "tanh",
      .doc = "The hyperbolic tangent.",
      .formula = "tanh(x)",
      .costly = true,
  };

  // |m / (m + 2)| with m = e^(-2 |x|) - 1, in which nothing cancels.
  template <class V>
  NL_FN V value(V x) const {
    constexpr Lift<T> kLift = Lift<T>::none();
    const V m = exponential_minus_one(at_least(negative_abs(x) * 2, kLift.end), kLift);
    return times_sign(abs(m / (m + 2)), x);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    return tanh_derivative<kOrder>(logistic_of(x, 2), x);
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    return tanh_derivative_from<kOrder>(y, fnma(y, y, 1));
  }
};

}  // namespace nonlin::ops

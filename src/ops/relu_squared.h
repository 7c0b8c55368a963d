#pragma once

#include "ops/op.h"

namespace nonlin::ops {

// Correctly rounded.
template <class T>
struct ReluSquared {
  static constexpr About kAbout = {
      .name = "relu_squared",
      .doc = "The square of a ReLU.",
      .formula = "max(x, 0)^2",
      .kinks = "At 0 the second derivative is 0.",
  };

  template <class V>
  NL_FN V value(V x) const {
    return at_least(x, 0) * at_least(x, 0);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    if constexpr (kOrder == 1) {
      return flat_where(x <= 0, x + x);
    } else {
      return piecewise_constant<kOrder - 1>(flat_where(x <= 0, V(2)));
    }
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    return derivative<kOrder>(sqrt(y));
  }
};

}  // namespace nonlin::ops

#pragma once

#include "ops/op.h"

namespace nonlin::ops {

// Exact. A NaN is not at or below zero, so it passes through, and so does its gradient.
template <class T>
struct Relu {
  static constexpr About kAbout = {
      .name = "relu",
      .doc = "The rectified linear unit.",
      .formula = "max(x, 0)",
      .kinks = "At 0 the slope is 0.",
  };

  template <class V>
  NL_FN V value(V x) const {
    return at_least(x, 0);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    return piecewise_constant<kOrder>(flat_where(x <= 0, V(1)));
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    return derivative<kOrder>(y);
  }
};

}  // namespace nonlin::ops

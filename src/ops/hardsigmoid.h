#pragma once

#include "ops/op.h"

namespace nonlin::ops {

// Six times a rounded sixth rounds to 1, so the flat sides are exact.
template <class T>
struct Hardsigmoid {
  static constexpr About kAbout = {
      .name = "hardsigmoid",
      .doc = "A piecewise linear sigmoid.",
      .formula = "min(max(x + 3, 0), 6) / 6",
      .kinks = "At -3 and 3 the slope is 0.",
  };

  template <class V>
  NL_FN V value(V x) const {
    return clamp(x + 3, 0, 6) * (1.0 / 6);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    return piecewise_constant<kOrder>(flat_where(abs(x) >= 3, V(1.0 / 6)));
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    // NOLINTNEXTLINE(misc-redundant-expression): a false alarm, as the comparisons are overloaded.
    return piecewise_constant<kOrder>(flat_where(y <= 0 || y >= 1, V(1.0 / 6)));
  }
};

}  // namespace nonlin::ops

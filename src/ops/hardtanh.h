#pragma once

#include "ops/op.h"

namespace nonlin::ops {

// Exact. A NaN is at neither end, so it passes through, and so does its gradient.
template <class T>
struct Hardtanh {
  static constexpr Param kParams[] = {break_point("min_val", -1, "The least result."),
                                      break_point("max_val", 1, "The greatest result.")};
  static constexpr About kAbout = {
      .name = "hardtanh",
      .doc = "Clamps elements to an interval.",
      .formula = "min(max(x, min_val), max_val)",
      .kinks = "At both ends the slope is 0.",
      .params = kParams,
      .objection =
          [](const Params<double>& params) {
            return params[0] > params[1] ? "min_val must not be above max_val" : nullptr;
          },
  };

  T low;
  T high;

  NL_FN Hardtanh(T min_val, T max_val) : low(min_val), high(max_val) {}
  NL_FN explicit Hardtanh(const T* params) : Hardtanh(params[0], params[1]) {}

  template <class V>
  NL_FN V value(V x) const {
    return clamp(x, low, high);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    return piecewise_constant<kOrder>(flat_where(x <= low || x >= high, V(1)));
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    return derivative<kOrder>(y);
  }
};

}  // namespace nonlin::ops

#pragma once

#include "ops/op.h"

namespace nonlin::ops {

// Exact. A NaN is not at or below the threshold, so it passes through, and so does its gradient.
template <class T>
struct Threshold {
  static constexpr Param kParams[] = {
      break_point("threshold", Param::kRequired, "The largest element that is replaced."),
      break_point("value", Param::kRequired, "What replaces it.")};
  static constexpr About kAbout = {
      .name = "threshold",
      .doc = "Replaces elements at or below a threshold.",
      .formula = "value if x <= threshold, else x",
      .kinks = "At the threshold the result is value, and the slope 0.",
      .params = kParams,
      .output_objection =
          [](const Params<double>& params) {
            return params[1] > params[0] ? "value is above threshold" : nullptr;
          },
  };

  T threshold;
  T fill;

  NL_FN explicit Threshold(const T* params) : threshold(params[0]), fill(params[1]) {}

  template <class V>
  NL_FN V value(V x) const {
    return select(x <= threshold, V(fill), x);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    return piecewise_constant<kOrder>(flat_where(x <= threshold, V(1)));
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    return derivative<kOrder>(y);
  }
};

}  // namespace nonlin::ops

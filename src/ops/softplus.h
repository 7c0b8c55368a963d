#pragma once

#include "math/softplus.h"
#include "ops/op.h"

namespace nonlin::ops {

template <class T>
struct Softplus {
  static constexpr Param kParams[] = {
      scale("beta", 1, "The sharpness of the bend."),
      real("threshold", 20, "The result is x where beta x is above this.")};
  static constexpr About kAbout = {
      .name = "softplus",
      .doc = "A smooth ReLU.",
      .formula = "x if beta x > threshold, else log(1 + exp(beta x)) / beta",
      .kinks = "Above the threshold the slope is exactly 1.",
      .params = kParams,
      // Lower, and the jump at the threshold makes two inputs with unlike slopes share an output.
      .output_objection =
          [](const Params<double>& params) {
            return params[1] < 20 ? "threshold is below 20" : nullptr;
          },
      .costly = true,
  };

  SmoothRamp<T> ramp;
  T threshold;
  T gauge;  // beta; beside a threshold of 0 only its sign, so that its product with x cannot
            // underflow.

  NL_FN explicit Softplus(const T* params)
      : ramp(params[0]),
        threshold(params[1]),
        gauge(threshold != 0 ? ramp.beta : ramp.beta / ramp.magnitude) {}

  template <class V>
  NL_FN V value(V x) const {
    return select(is_straight(x), x, ramp.value(x));
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    return join_to_line<kOrder>(is_straight(x), ramp.template derivative<kOrder>(x));
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    return join_to_line<kOrder>(is_straight(y), ramp.template derivative_from_output<kOrder>(y));
  }

 private:
  // beta x is not rounded before the comparison.
  template <class V>
  NL_FN auto is_straight(V x) const {
    return fma(x, gauge, -threshold) > 0;
  }
};

}  // namespace nonlin::ops

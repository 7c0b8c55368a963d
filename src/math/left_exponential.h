// The left side of elu and selu.
#pragma once

#include "math/exp.h"

namespace nonlin {

// gain (e^x - 1) and gain e^x, for x <= 0; meaningless for other x.
template <class T>
struct LeftExponential {
  Lift<T> lift;
  T lowered_gain;

  NL_FN constexpr explicit LeftExponential(T gain) : lift(gain), lowered_gain(gain * lift.down) {}

  template <class V>
  NL_FN V value(V x) const {
    return exponential_minus_one(at_least(x, lift.end), lift) * lowered_gain;
  }

  template <class V>
  NL_FN V derivative(V x) const {
    return exponential(at_least(x, lift.end), lift).value() * lowered_gain;
  }
};

}  // namespace nonlin

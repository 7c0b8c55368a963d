// The hyperbolic tangent, as 2 s(2 v) - 1 for the logistic function s.
#pragma once

#include "math/logistic.h"

namespace nonlin {

// gain times a derivative of tanh at v, from the logistic function at 2 v.
template <int kOrder, class V>
NL_FN V tanh_derivative(const Logistic<V>& s, V sign, ElementOf<V> gain = 1) {
  return s.template derivative<kOrder>(sign, gain * (2 << kOrder));
}

// A derivative of tanh, from t = tanh v and 1 - t^2.
template <int kOrder, class V>
NL_FN V tanh_derivative_from(V t, V first) {
  if constexpr (kOrder == 1) return first;
  if constexpr (kOrder == 2) return t * -2 * first;
  if constexpr (kOrder == 3) return fma(t * 6, t, -2) * first;
}

}  // namespace nonlin

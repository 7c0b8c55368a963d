// The exact GELU, f(x) = x Phi(x), and its derivatives.
//
// The textbook x (1 + erf(x / sqrt(2))) / 2 cancels for x < 0. Phi(x) = 1 - Phi(-x) puts both sides
// in terms of the tail at a = |x|:
//
//   f       = max(x, 0) - a Phi(-a)
//   f'(-a)  = Phi(-a) - a phi(a),  and f'(a) = 1 - f'(-a)
//   f''     = (2 - x^2) phi(x)
//   f'''    = x (x^2 - 4) phi(x)
#pragma once

#include "math/gaussian.h"

namespace nonlin {

template <class T>
struct GeluErf {
  template <class V>
  NL_FN V value(V x) const {
    return minus_a_times_tail(at_least(x, 0), at_most(abs(x), kGaussianCutoff<T>));
  }

  template <int kOrder, class V>
  NL_FN V derivative(V x) const {
    const V a = at_most(abs(x), kGaussianCutoff<T>);
    const Gaussian<V> gauss(a);
    if constexpr (kOrder == 1) {
      const V on_left = gauss.times(fnma(a, kInverseRootTwoPi, tail_over_gaussian(a)));
      return if_negative(x, on_left, 1 - on_left);
    } else if constexpr (kOrder == 2) {
      return gauss.times(fnma(a, a, 2) * kInverseRootTwoPi);
    } else {
      return times_sign(gauss.times(a * fma(a, a, -4) * kInverseRootTwoPi), x);
    }
  }
};

}  // namespace nonlin

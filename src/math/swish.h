// x s(alpha x) and its derivatives, for the logistic function s and alpha > 0.
#pragma once

#include "math/logistic.h"

namespace nonlin {

// kScaled is false where alpha is 1, which saves an operation.
template <class T, bool kScaled = true>
struct Swish {
  T alpha;
  Lift<T> lift;
  T lowest;  // Below this x, the value and every derivative round to zero.

  NL_FN constexpr explicit Swish(T scale)
      : alpha(scale), lift(alpha < 1 ? 1 / alpha : alpha * alpha), lowest(lift.end / alpha) {}

  template <class V>
  NL_FN V value(V x) const {
    const V left = left_of(x);
    return scaled_logistic<kScaled>(left, alpha, lift).swish(x, left);
  }

  template <int kOrder, class V>
  NL_FN V derivative(V x) const {
    const V left = left_of(x);
    const Logistic<V> s = scaled_logistic<kScaled>(left, alpha, lift);
    // With a = alpha |x|. Forming k - a in one rounding keeps its digits near the roots.
    if constexpr (kOrder == 1) {
      return s.swish_slope(x, kScaled ? fma(left, alpha, 1 + s.e) : (1 + left) + s.e);
    } else if constexpr (kOrder == 2) {
      return s.template bell<3>(fma(s.e, fnma(left, alpha, 2), fma(left, alpha, 2)), alpha);
    } else {
      // (a - 3) - 4 a e + (a + 3) e^2, which near 0 cancels unless it is written in m = e - 1.
      const V a = left * -alpha;
      const V m = s.e_minus_one();
      const V near = fma(a, monic_polynomial(m, -2, -2), 3 * m * (m + 2));
      const V far = polynomial(s.e, fnma(left, alpha, -3), a * -4, a + 3);
      return times_sign(s.template bell<4>(select(a < 1, near, far), alpha * alpha), x);
    }
  }

 private:
  template <class V>
  NL_FN V left_of(V x) const {
    return at_least(negative_abs(x), lowest);
  }
};

}  // namespace nonlin

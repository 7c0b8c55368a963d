// The tanh form of GELU and its derivatives, as x s(u): s is the logistic function, and
// u = sqrt(8 / pi) (x + 0.044715 x^3) = x (c1 + c3 x^2).
#pragma once

#include "math/logistic.h"

namespace nonlin {

template <class T>
struct GeluTanh {
  template <class V>
  NL_FN V value(V x) const {
    const Cubic<V> u(x);
    return u.logistic().swish(x, u.left);
  }

  template <int kOrder, class V>
  NL_FN V derivative(V x) const {
    const Cubic<V> u(x);
    const Logistic<V> s = u.logistic();
    const V slope = u.slope() + u.slope_low();
    const V bend = u.square * (6 * kC3);  // x u''
    if constexpr (kOrder == 1) {
      return s.swish_slope(x, u.minus_x_slope(1 + s.e));
    } else if constexpr (kOrder == 2) {
      const V leading = fma(slope, u.minus_x_slope(2), bend);
      const V trailing = fnma(slope, u.minus_x_slope(-2), bend);
      return s.template bell<3>(fma(s.e, trailing, leading));
    } else {
      // s' (p + q t + r (1 - 6 s')) with t = (e - 1) / (e + 1), at |x|. Far from 0, the terms that
      // cancel are joined first.
      const V p = u.left * (-24 * kC3);
      const V q = 3 * slope * (slope + bend);
      const V r = -u.minus_x_slope(0) * slope * slope;
      const V inverse = 1 / (1 + s.e);
      const V r_term = -6 * s.e * inverse * inverse * r;
      const V near = fma(q, s.e_minus_one() * inverse, p + r);
      const V far =
          fma(2 * q, s.e * inverse, fnma(slope, fma(slope, u.minus_x_slope(3), 3 * bend), p));
      return times_sign(s.template bell<2>(select(u.left > -1, near, far) + r_term), x);
    }
  }

 private:
  // c1's first part is a multiple of kGrid's ULP.
  static constexpr T kGrid = by_precision<T>(128, 1024);
  static constexpr T kC1 = by_precision<T>(0x1.9884000000000p+0, 0x1.9884533d43800p+0);
  static constexpr T kC1Low = by_precision<T>(4.96144948071176e-06, -9.58009178107796e-14);
  static constexpr T kC3 = static_cast<T>(0.07135481627260025);
  static constexpr T kC3Low = by_precision<T>(2.3988323959931355e-09, -6.175149918155315e-19);
  static constexpr T kEnd =
      by_precision<T>(11.2, 21.7);  // Past it, even s''' x u'^3 rounds to zero.

  // u at -|x|. Its rounding error would be magnified a hundredfold, so u / x is held in two parts.
  template <class V>
  struct Cubic {
    V left;
    V square;
    V ratio;  // Short enough that slope() is exact.
    V ratio_low;

    NL_FN explicit Cubic(V x)
        : left(at_least(negative_abs(x), -kEnd)),
          square(left * left),
          ratio(fma(square, kC3, kC1 + kGrid) - kGrid),
          ratio_low(fma(square, kC3, kC1 - ratio) +
                    fnma(fnma(left, left, square), kC3, fma(square, kC3Low, kC1Low))) {}

    NL_FN Logistic<V> logistic() const {
      constexpr Lift<T> kLift;
      return {exponential_of_product(left, ratio, ratio_low, kLift), kLift};
    }

    // u' = 3 u / x - 2 c1, in two parts.
    NL_FN V slope() const { return fma(ratio, 3, -2 * kC1); }
    NL_FN V slope_low() const { return fma(ratio_low, 3, -2 * kC1Low); }

    // k - x u'(x), at |x|.
    NL_FN V minus_x_slope(V k) const { return fma(left, slope(), fma(left, slope_low(), k)); }
  };
};

}  // namespace nonlin

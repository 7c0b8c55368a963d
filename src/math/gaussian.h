// The standard normal density phi(a) = exp(-a^2 / 2) / sqrt(2 pi) and its tail Phi(-a), for
// 0 <= a <= kGaussianCutoff.
//
// The tail is computed as exp(-a^2 / 2) / G(a). G is sqrt(2 pi) over the Mills ratio: it is smooth
// and nearly linear, so one rational fit covers the whole range.
#pragma once

#include "math/exp.h"

namespace nonlin {

inline constexpr double kRootTwoPi = 2.5066282746310007;
inline constexpr double kInverseRootTwoPi = 0.3989422804014327;

// Past this even a^3 phi(a) rounds to zero.
template <class T>
inline constexpr T kGaussianCutoff = by_precision<T>(15, 39);

// exp(-a^2 / 2) = 2^n exp(-r / 2), with r = a^2 + 2 n ln 2. The square is never rounded. As in
// exp.h the power is scaled up, but here the polynomial scales down again, which costs no
// operation.
template <class V, class T = ElementOf<V>>
class Gaussian {
 public:
  NL_FN explicit Gaussian(V a) : a_(a) {
    const V shifted = fma(a * (-kLog2E / 2), a, kShifter);
    n_ = shifted - kShifter;
    power_ = mantissa_as_exponent(shifted);
    r_ = fma(n_, 2 * exp_detail::kLn2Low<T>, fma(a, a, n_ * (2 * exp_detail::kLn2High<T>)));
    slope_ = fma(gaussian_fit(r_), r_, -kInverse / 2);
  }

  // v exp(-a^2 / 2), within 1.5 ULP.
  NL_FN V times(V v) const {
    if constexpr (kIsFastMath<V>) {
      return v * power_ * fast_exp2(fma(a_ * (-kLog2E / 2), a_, -n_)) * kInverse;
    } else {
      return v * power_ * fma(slope_, r_, kInverse);
    }
  }

  // w - a exp(-a^2 / 2) / divisor. To round exp(-r / 2) first saves an operation. Only float32
  // does so, as there every input is checked.
  NL_FN V taken_from(V w, V divisor) const {
    const V quotient = ordinary_quotient(a_ * power_, divisor);
    if constexpr (kIsSingle<V>) {
      return fnma(quotient, fma(slope_, r_, kInverse), w);
    } else {
      return fnma(quotient, slope_ * r_, fnma(quotient, kInverse, w));
    }
  }

 private:
  static constexpr T kShifter = Scaling<T>().shifter;
  static constexpr T kInverse = Scaling<T>().inverse;

  V a_;
  V n_;
  V power_;
  V r_;
  V slope_;  // (exp(-r / 2) - 1) / r, scaled down
};

// G(a) = exp(-a^2 / 2) / Phi(-a), within 1.5 ULP. It starts at 2 and its slope tends to sqrt(2 pi),
// so it is written 2 + sqrt(2 pi) a - a fit(a). The last term is at most a fifth of G, which damps
// the fit's rounding errors.
template <class V>
NL_FN V gaussian_over_tail(V a) {
  return fma(a, kRootTwoPi, fnma(a, mills_fit(a), 2));
}

// 1 / G(a). A fast-math unit has a fit of that itself, which saves a division.
template <class V>
NL_FN V tail_over_gaussian(V a) {
  if constexpr (kIsFastMath<V>) {
    return fast_tail_fit(a);
  } else {
    return ordinary_quotient(V(1), gaussian_over_tail(a));
  }
}

// v - a Phi(-a) = v - a exp(-a^2 / 2) / G(a).
template <class V>
NL_FN V minus_a_times_tail(V v, V a) {
  if constexpr (kIsFastMath<V>) {
    // 2^7 exp(-a^2 / 2), with no range reduction. fast_exp2 flushes subnormals, and 2^7 is enough
    // to reach bfloat16's smallest one. It also keeps the argument within 8 of zero, and so
    // accurate, wherever float16 needs its last bits.
    const V gauss = fast_exp2(fma(a * a, -kLog2E / 2, 7));
    return fnma(a * gauss * tail_over_gaussian(a), 0x1p-7, v);
  } else {
    return Gaussian<V>(a).taken_from(v, gaussian_over_tail(a));
  }
}

}  // namespace nonlin

// The standard normal density phi and its tail Phi(-a), for a >= 0.
#pragma once

#include "math/exp.h"

namespace nonlin {

inline constexpr double kRootTwoPi = 2.5066282746310007;
inline constexpr double kInverseRootTwoPi = 0.3989422804014327;

// Past this even a^3 phi(a) rounds to zero.
template <class T>
inline constexpr T kGaussianEnd = by_precision<T>(15, 39);

// e^(-a^2 / 2), lifted.
template <class V>
NL_FN Exponential<V> gaussian(V a, const Lift<ElementOf<V>>& lift) {
  return exponential_of_product(a, a * -0.5, lift);
}

// e^(-a^2 / 2) / Phi(-a), within 1.5 ULP. The fitted part is at most a fifth of the whole, which
// damps its rounding errors.
template <class V>
NL_FN V gaussian_over_tail(V a) {
  return fma(a, kRootTwoPi, fnma(a, mills_fit(a), 2));
}

}  // namespace nonlin

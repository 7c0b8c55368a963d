// The logistic function s(u) = 1 / (1 + exp(-u)), and its derivatives.
//
// All are written in e = exp(-|u|), which cannot overflow, and with which neither tail cancels:
//
//   s    = 1 / (1 + e) for u >= 0, and e / (1 + e) for u < 0
//   s'   = e / (1 + e)^2
//   s''  = sign(u) e (e - 1) / (1 + e)^3
//   s''' = e (1 - 4 e + e^2) / (1 + e)^4
#pragma once

#include "math/exp.h"

namespace nonlin {

template <class V>
struct Logistic {
  Scaling<ElementOf<V>> scaling;
  Exponential<V> exp_parts;
  V scaled_e;  // Keeps its digits where e is subnormal.
  V e;

  NL_FN Logistic(Exponential<V> exp_of_minus_abs_u, const Scaling<ElementOf<V>>& its_scaling)
      : scaling(its_scaling),
        exp_parts(exp_of_minus_abs_u),
        scaled_e(exp_parts.value()),
        e(exp_parts.times_exp_r(exp_parts.power * scaling.inverse)) {}

  // e - 1, without cancellation near u = 0.
  NL_FN V e_minus_one() const { return exp_parts.minus_one(scaling) * scaling.inverse; }

  // gain * numerator * e / (1 + e)^kPower: the form of every derivative.
  template <int kPower>
  NL_FN V rational(V numerator, ElementOf<V> gain = 1) const {
    return scaling.unscale(exp_parts.times_ratio(numerator, power_of_one_plus<kPower>(e)), gain);
  }

  // s(u). `sign` is any number with the sign of u.
  NL_FN V value(V sign) const {
    return if_negative(sign, scaled_e, V(scaling.factor)) / (scaled_e + scaling.factor);
  }

  // gain times the derivative of order kOrder of s, at u.
  template <int kOrder>
  NL_FN V derivative(V sign, ElementOf<V> gain = 1) const {
    if constexpr (kOrder == 1) return rational<2>(1, gain);
    if constexpr (kOrder == 2) return times_sign(rational<3>(e_minus_one(), gain), sign);
    if constexpr (kOrder == 3) return rational<4>(monic_polynomial(e, 1, -4), gain);
  }
};

// The logistic function at u = slope x, from minus_abs = -|x| clamped to cutoff / slope, for
// slope > 0. kAnySlope is false where the slope is 1, which saves an operation.
template <bool kAnySlope, class V, class T>
NL_FN Logistic<V> logistic_of_product(V minus_abs, T slope, const Scaling<T>& scaling) {
  if constexpr (kAnySlope) {
    return {exponential_of_product(minus_abs, V(slope), scaling), scaling};
  } else {
    return {exponential(minus_abs, scaling), scaling};
  }
}

// For gain * g(slope x) with an odd g, where slope x might underflow although the result does not.
// g is linear that close to 0. So evaluate it at this `x`, in which tiny inputs are multiplied by
// kFactor, and let `restore` divide the result by it.
template <class V, class T = ElementOf<V>>
struct UnderflowGuard {
  static constexpr T kFactor = by_precision<T>(0x1p70, 0x1p200);

  typename V::Mask tiny;
  V x;

  NL_FN UnderflowGuard(V original, T slope)
      : tiny(abs(original) < by_precision<T>(0x1p-100, 0x1p-900) / slope),
        x(select(tiny, original * kFactor, original)) {}

  NL_FN V restore(V result) const { return select(tiny, result * (1 / kFactor), result); }
};

// The logistic function at u = slope x, for any x. The slope is a power of two, so u is exact.
template <class V>
NL_FN Logistic<V> logistic_of(V x, ElementOf<V> slope = 1) {
  constexpr Scaling<ElementOf<V>> kScaling;
  return {exponential(at_least(negative_abs(x) * slope, kScaling.cutoff), kScaling), kScaling};
}

}  // namespace nonlin

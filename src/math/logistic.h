// The logistic function s(u) = 1 / (1 + e^-u), and x s(u(x)) for an odd, rising u.
//
// All is in terms of e = e^-|u|, which cannot overflow and keeps both tails.
#pragma once

#include "math/exp.h"

namespace nonlin {

template <class V>
struct Logistic {
  Lift<ElementOf<V>> lift;
  Exponential<V> decay;
  V lifted;  // e, lifted
  V e;

  NL_FN Logistic(Exponential<V> exp_of_minus_abs_u, const Lift<ElementOf<V>>& its_lift)
      : lift(its_lift), decay(exp_of_minus_abs_u), lifted(decay.value()), e(lifted * lift.down) {}

  NL_FN V e_minus_one() const { return decay.minus_one(lift) * lift.down; }

  // (1 + e)^kPower, expanded so that 1 + e is never rounded.
  template <int kPower>
  NL_FN V denominator() const {
    if constexpr (kPower == 1) return fma(lifted, lift.down, 1);
    if constexpr (kPower == 2) return monic_polynomial(e, 1, 2);
    if constexpr (kPower == 3) return monic_polynomial(e, 1, 3, 3);
    if constexpr (kPower == 4) return monic_polynomial(e, 1, 4, 6, 4);
  }

  // gain * numerator * e / (1 + e)^kPower: the form of every derivative.
  template <int kPower>
  NL_FN V bell(V numerator, ElementOf<V> gain = 1) const {
    return lift.lower(decay.times(numerator / denominator<kPower>()), gain);
  }

  // x s(u). `left` is the -|x| that e was made from.
  NL_FN V swish(V x, V left) const {
    return if_negative(x, lift.lower(left * lifted), x) / denominator<1>();
  }

  // Its derivative, from 1 - x u'(x). The two sides add up to 1.
  NL_FN V swish_slope(V x, V one_minus_x_du) const {
    const V on_left = lift.lower(fma(lifted, one_minus_x_du, lifted * e) / denominator<2>());
    return if_negative(x, on_left, 1 - on_left);
  }
};

}  // namespace nonlin

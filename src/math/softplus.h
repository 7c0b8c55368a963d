// f(x) = log(1 + exp(beta x)) / beta and its derivatives, for any x and a beta of either sign.
//
// The textbook form overflows for large beta x. With e = exp(-|beta x|) and the logistic function s
// at beta x:
//
//   f  = log(1 + e) / beta, plus x where beta x > 0
//   f' = s,  f'' = beta s',  f''' = beta^2 s''
#pragma once

#include "math/log.h"
#include "math/logistic.h"

namespace nonlin {

// kAnyBeta is false where beta is 1 or -1, which saves an operation.
template <class T, bool kAnyBeta = true>
struct SoftplusCurve {
  T beta;
  T inverse;           // 1 / beta
  T magnitude;         // |beta|
  Scaling<T> scaling;  // For the largest gain: 1 / |beta| or beta^2.
  T cutoff;            // -|x| is clamped to this.

  NL_FN constexpr explicit SoftplusCurve(T its_beta)
      : beta(its_beta),
        inverse(1 / beta),
        magnitude(beta < 0 ? -beta : beta),
        scaling(magnitude < 1 ? 1 / magnitude : beta * beta),
        cutoff(scaling.cutoff / magnitude) {}

  template <class V>
  NL_FN V value(V x) const {
    const V line = if_negative(x * beta, V(0), x);
    if constexpr (kIsFastMath<V>) {
      // 2^lift e, with no range reduction or clamp. fast_exp2 flushes subnormals, and the lift is
      // just enough to reach bfloat16's smallest one, so the argument stays small and accurate.
      const int lift = 8 + (magnitude < 1 ? exponent_of(inverse) + 1 : 0);
      const T drop = power_of_two<T>(-lift);
      const V lifted = fast_exp2(fnma(abs(x), V(magnitude) * kLog2E, lift));
      const V e = lifted * drop;
      return fma(lifted * fma(e, fast_log1p_fit(e), 1), drop * inverse, line);
    } else {
      const Logistic<V> s = logistic(x);
      return scaling.unscale(ordinary_quotient(s.scaled_e, log1p_divisor(s.e)), inverse) + line;
    }
  }

  template <int kOrder, class V>
  NL_FN V derivative(V x) const {
    if constexpr (kOrder == 1) {
      return logistic(x).value(x * beta);
    } else if constexpr (kOrder == 2) {
      return logistic(x).template derivative<1>(x, beta);
    } else {
      const UnderflowGuard<V> guard(x, magnitude);
      return guard.restore(logistic(guard.x).template derivative<2>(x * beta, beta * beta));
    }
  }

  // y = f(x) gives 1 - s = exp(-|beta y|), which is the `e` of a Logistic at y. Then f' = s,
  // f'' = beta s (1 - s), and f''' = beta^2 s (1 - s) (1 - 2 s).
  template <int kOrder, class V>
  NL_FN V derivative_from_output(V y) const {
    const Logistic<V> complement = logistic(y);
    const V s = abs(complement.e_minus_one());
    if constexpr (kOrder == 1) return s;
    if constexpr (kOrder == 2) return scaling.unscale(complement.exp_parts.times(s), beta);
    if constexpr (kOrder == 3) {
      // 1 - 2 s = exp(ln 2 - |beta y|) - 1, which does not cancel near its root at x = 0.
      constexpr T kLn2Rest = by_precision<T>(-1.904654299957768e-09, 2.3190468138462996e-17);
      const V t = at_least(fnma(abs(y), magnitude, kLn2) + kLn2Rest, -64);
      const V one_minus_2s = exponential_minus_one(t, Scaling<T>::none());
      return scaling.unscale(complement.exp_parts.times(s * one_minus_2s), beta * beta);
    }
  }

 private:
  template <class V>
  NL_FN Logistic<V> logistic(V x) const {
    return logistic_of_product<kAnyBeta>(at_least(negative_abs(x), cutoff), magnitude, scaling);
  }
};

}  // namespace nonlin

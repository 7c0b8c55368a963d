#pragma once

#include "math/logistic.h"
#include "ops/op.h"

namespace nonlin::ops {

// With w = exp(x), the definitions of tanh and softplus give a rational function:
//
//   tanh(softplus x) = ((1 + w)^2 - 1) / ((1 + w)^2 + 1) = 1 - 1 / b(w),  b(z) = 1 + z + z^2 / 2.
//
// Worst error over all float32 inputs: 2.89 ULP (f), 3.65 ULP (f').
template <class T>
struct Mish {
  static constexpr About kAbout = {
      .name = "mish",
      .doc = "A smooth, self-gated ReLU.",
      .formula = "x tanh(softplus(x))",
      .costly = true,
  };

  // In h = exp(-x) + 1/2 that ratio is 2 h / (2 h^2 + 1/2), so f = x / (h + 1 / (4 h)). Both terms
  // are positive, so nothing cancels for any x. h is scaled down so that it cannot overflow, and
  // 1 / (4 h) is scaled to match. f rounds to x well before kLinearFrom.
  template <class V>
  NL_FN V value(V x) const {
    constexpr Scaling<T> kScaling = Scaling<T>::for_divisor();
    const V t = clamp(x, -kScaling.cutoff, kLinearFrom);
    const V h = exponential(-t, kScaling).rough_plus(kScaling.factor / 2);
    return select(x > kLinearFrom, x,
                  t / (h + kScaling.factor * kScaling.factor / 4 / h) * kScaling.factor);
  }

  // The derivative of order k is w p(w) / b(w)^(k + 1), for a polynomial p whose coefficients are
  // linear in x. A fast-math unit takes the first as it stands, within 2^-17 away from its root.
  // Up to kLinearFrom, b^2 is finite. w is lifted by 2^24, as fast_exp2 flushes subnormals.
  template <int kOrder, class V>
  NL_FN V derivative(V x) const requires(kOrder == 1 && kIsFastMath<V>) {
    const V t = clamp(x, -128, kLinearFrom);
    const V lifted = fast_exp2(fma(t, kLog2E, 24));
    const V w = lifted * 0x1p-24;
    const V b = polynomial(w, 1, 1, 0.5);
    return lifted * (polynomial(w, t + 1, t + 1.5, 1, 0.25) / (b * b)) * 0x1p-24;
  }

  // Otherwise the code uses e = exp(-|x|), which cannot overflow. On the left w = e. On the
  // right w = 1 / e and b(w) = b(2 e) / (2 e^2), so the denominator becomes b(2 e)^(k + 1).
  template <int kOrder, class V>
  NL_FN V derivative(V x) const {
    const Logistic<V> s = logistic_of(x);
    const V e = s.e;
    const V t = clamped(x);
    const V z = if_negative(x, e, e + e);
    const V denominator = power_of_one_plus<kOrder + 1>(fma(z * 0.5, z, z));
    if constexpr (kOrder == 1) {
      // The asymptote plus a correction, which damps rounding errors:
      // f' = e (x + 1 + e left / b^2) for x < 0, and 1 + e right / b^2 otherwise.
      const V left = fnma(t + 1, polynomial(e, 1, 2, 1, 0.25), polynomial(e, 0.5, 1, 0.25));
      const V right = e * polynomial(e, fma(t, 4, -2), fma(t, 4, -4), -4);
      const V sum = fma(e, if_negative(x, left, right) / denominator, if_negative(x, t + 1, V(1)));
      return if_negative(x, s.scaling.unscale(s.exp_parts.times(sum)), sum);
    } else if constexpr (kOrder == 2) {
      return rational(s, x, denominator, 8, t + 2, t + 4, fnma(t, 1.5, 3), 1 - t);
    } else {
      return rational(s, x, denominator, 16, t + 3, V(6), t * -8, fma(t, -6, -6),
                      fma(t, 1.25, -5.25), t - 1.5);
    }
  }

 private:
  static constexpr T kLinearFrom = 20;

  // Keeps x finite in the coefficients. Past the cutoff, its terms round to zero anyway.
  template <class V>
  static NL_FN V clamped(V x) {
    constexpr Scaling<T> kScaling;
    return clamp(x, kScaling.cutoff, -kScaling.cutoff);
  }

  // e p(e) / denominator on the left, where c are p's coefficients, lowest power first. On the
  // right, w = 1 / e reverses them: gain e^2 p_reversed(e) / denominator, with gain = 2^(k + 1).
  template <class V, class... Coefficients>
  static NL_FN V rational(const Logistic<V>& s, V x, V denominator, T gain, Coefficients... c) {
    const V right = reversed_polynomial(s.e, c...) * (s.e * gain);
    return s.scaling.unscale(
        s.exp_parts.times_ratio(if_negative(x, polynomial(s.e, c...), right), denominator));
  }
};

}  // namespace nonlin::ops

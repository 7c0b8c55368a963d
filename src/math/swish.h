// f(x) = x s(alpha x) and its derivatives, for the logistic function s, any x, and alpha > 0.
//
// s(t) = 1 - s(-t) puts both sides in terms of a = |x|, t = alpha a and q = 1 / (1 + exp(t)).
// With s' = q (1 - q) and h = tanh(t / 2) = 1 - 2 q, the product rule gives:
//
//   f        = max(x, 0) - a q
//   f'(-a)   = q (1 - t (1 - q)),  and f'(a) = 1 - f'(-a)
//   f''      = alpha s' (2 - t h)
//   f'''(-a) = alpha^2 s' (3 h - t (1 - 6 s')),  and it is odd
#pragma once

#include "math/exp.h"

namespace nonlin {

// kAnyAlpha is false where alpha is 1, which saves an operation.
template <class T, bool kAnyAlpha = true>
struct Swish {
  T alpha;
  Scaling<T> up;    // Of q, for the largest gain: 1 / alpha or alpha^2.
  Scaling<T> down;  // Of 1 + exp(t), by as much.
  T cutoff;         // Past this a, every term in q rounds to zero.

  NL_FN constexpr explicit Swish(T its_alpha)
      : alpha(its_alpha),
        up(alpha < 1 ? 1 / alpha : alpha * alpha),
        down(up.for_reciprocal()),
        cutoff(-up.cutoff / alpha) {}

  template <class V>
  NL_FN V value(V x) const {
    const V a = at_most(abs(x), cutoff);
    return fnma(over_one_plus(a, growth(a)), up.inverse, at_least(x, 0));
  }

  // t is never rounded, as terms such as 2 - t h cancel near the roots.
  template <int kOrder, class V>
  NL_FN V derivative(V x) const {
    const V a = at_most(abs(x), cutoff);
    const Exponential<V> exp_t = growth(a);
    const V q = over_one_plus(V(1), exp_t);  // Scaled up.
    if constexpr (kOrder == 1) {
      const V on_left = fma(q, a * fma(q, alpha * up.inverse, -alpha), q) * up.inverse;
      return if_negative(x, on_left, 1 - on_left);
    } else {
      const V slope = fnma(q * up.inverse, q, q);  // s', scaled up.
      if constexpr (kOrder == 2) {
        return up.unscale(slope * fnma(a, fnma(q, 2 * alpha * up.inverse, alpha), 2), alpha);
      } else {
        // 1 - 2 q cancels near 0, so there h = (exp(t) - 1) q.
        const V power = exp_t.power * up.factor;
        const V near = fma(exp_t.fraction, power, power - 1) * (q * up.inverse);
        const V h = select(a < 1 / alpha, near, fnma(q, 2 * up.inverse, 1));
        const V sum = fma(a, fnma(slope, 6 * alpha * up.inverse, alpha), h * -3);
        return times_sign(up.unscale(slope * sum, alpha * alpha), x);
      }
    }
  }

 private:
  // exp(t), scaled down.
  template <class V>
  NL_FN Exponential<V> growth(V a) const {
    if constexpr (kAnyAlpha) {
      return exponential_of_product(a, V(alpha), down);
    } else {
      return exponential(a, down);
    }
  }

  // v / (1 + exp(t)), scaled up.
  template <class V>
  NL_FN V over_one_plus(V v, const Exponential<V>& exp_t) const {
    const V divisor = exp_t.rough_plus(down.factor);
    return kAnyAlpha ? v / divisor : ordinary_quotient(v, divisor);
  }
};

}  // namespace nonlin

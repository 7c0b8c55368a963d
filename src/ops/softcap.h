#pragma once

#include "math/tanh.h"
#include "ops/op.h"

namespace nonlin::ops {

// With v = x / cap, the derivative of order k is cap^(1 - k) times that of tanh at v (math/tanh.h).
// Worst error over all float32 inputs, at cap = 30: 1.59 ULP (f), 2.95 ULP (f').
template <class T>
struct Softcap {
  static constexpr Param kParams[] = {
      scale("cap", Param::kRequired, "The limit of the result.").not_negative()};
  static constexpr About kAbout = {
      .name = "softcap",
      .doc = "Holds elements smoothly within a cap, as is done to logits.",
      .formula = "cap tanh(x / cap)",
      .params = kParams,
      .costly = true,
  };

  T cap;
  T inverse;
  Quotient<T> slope;  // 2 / cap, as tanh v = 2 s(2 v) - 1 for the logistic function s.
  Scaling<T> scaling;

  NL_FN explicit Softcap(const T* params)
      : cap(params[0]), inverse(1 / cap), slope(2, cap), scaling(cap < 1 ? inverse * inverse : 1) {}

  // The value is an exact number, x or +-cap, less a correction, so rounding v costs little:
  //
  //   |v| <= 1:  cap tanh v = x (1 - v^2 / near),         near = v^3 / (v - tanh v) = 3 + v^2 fit
  //   |v| >  1:  cap tanh v = sign(x) cap (1 - 1 / far),  far  = (exp(2 |v|) + 1) / 2
  //
  // Clamping x makes these one expression. near > far exactly where |v| < 1, so the greater is the
  // right divisor.
  template <class V>
  NL_FN V value(V x) const {
    constexpr Scaling<T> kHalving = Scaling<T>::for_growth(2);
    const V base = clamp(x, -cap, cap);
    const V square = (base * inverse) * (base * inverse);
    const V near = fma(square, tanh_fit(square), 3);
    const V far = rough_exponential(at_most(abs(x) * slope.high, 40), kHalving).rough_plus(0.5);
    return fnma(base, square / at_least(near, far), base);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    if constexpr (kOrder == 2) {
      const UnderflowGuard<V> guard(x, inverse);
      return guard.restore(tanh_derivative<2>(logistic(guard.x), x, inverse));
    } else {
      return tanh_derivative<kOrder>(logistic(x), x, kOrder == 1 ? 1 : inverse / cap);
    }
  }

  template <int kOrder, class V>
  NL_FN auto derivative_from_output(V y) const {
    // 1 - t^2 for t = y / cap, factored so that it does not cancel near the cap.
    const V first = ((cap - y) / cap) * ((cap + y) / cap);
    if constexpr (kOrder == 2) {
      return y * (-2 * inverse / cap) * first;
    } else {
      return tanh_derivative_from<kOrder>(y / cap, first) * (kOrder == 1 ? 1 : inverse / cap);
    }
  }

 private:
  template <class V>
  NL_FN Logistic<V> logistic(V x) const {
    return {
        exponential_of_product(at_least(negative_abs(x), scaling.cutoff * cap / 2), slope, scaling),
        scaling};
  }
};

}  // namespace nonlin::ops

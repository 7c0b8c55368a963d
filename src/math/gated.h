// y = f(gate) u(up) and its partial derivatives, alone and times a weight. u is the identity unless
// the formula has up_value and up_slope; it is piecewise linear. X is V, except where f is a lookup
// table.
#pragma once

#include "lanes/scalar_unit.h"
#include "math/partials.h"

namespace nonlin::gated {

template <class F>
inline constexpr bool kPlainUp = !requires(const F f, Scalar<float> up) {
  f.up_value(up);
};

template <class F, class V>
NL_FN V up_value(const F& f, V up) {
  if constexpr (kPlainUp<F>) {
    return up;
  } else {
    return f.up_value(up);
  }
}

template <class F, class V>
NL_FN auto up_slope(const F& f, V up) {
  if constexpr (kPlainUp<F>) {
    return V(1);
  } else {
    return f.up_slope(up);
  }
}

template <class F, class X, class V>
NL_FN V value(const F& f, X gate, V up) {
  return up_value(f, up) * f.value(gate);
}

template <int kOrder, class F, class X, class V>
NL_FN auto by_gate(const F& f, X gate, V up) {
  return scaled(up_value(f, up), f.template derivative<kOrder>(gate));
}

template <class F, class X, class V>
NL_FN auto by_up(const F& f, X gate, V up) {
  return scaled(f.value(gate), up_slope(f, up));
}

template <class F, class V>
NL_FN auto by_both(const F& f, V gate, V up) {
  return scaled(up_slope(f, up), f.template derivative<1>(gate));
}

// The weighted formula y weight. The weight multiplies last, so a weight of 1 changes no bit.
template <class F>
struct TimesWeight {
  using Gate = F;
  F f;

  template <class X, class V>
  NL_FN V value(X gate, V up, V weight) const {
    return weight * gated::value(f, gate, up);
  }

  template <class X, class V>
  NL_FN auto gradient(X gate, V up, V weight) const {
    return partials(scaled(weight, by_gate<1>(f, gate, up)), scaled(weight, by_up(f, gate, up)),
                    gated::value(f, gate, up));
  }

  template <class V>
  NL_FN auto hessian(V gate, V up, V weight) const {
    const auto gate_gate = scaled(weight, by_gate<2>(f, gate, up));
    const auto gate_up = scaled(weight, by_both(f, gate, up));
    return partials(gate_gate, gate_up, by_gate<1>(f, gate, up),  // By gate, and each in turn.
                    Flat{}, by_up(f, gate, up),                   // By up.
                    Flat{});
  }
};

}  // namespace nonlin::gated

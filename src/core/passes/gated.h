// The passes of y = f(gate) u(up): see math/gated.h. X is V, except where f is a lookup table.
#pragma once

#include "core/passes/pass.h"
#include "math/gated.h"

namespace nonlin::passes {

template <class F>
struct GatedForward : PassOf<GateAndUp, NONLIN_FORWARD> {
  static constexpr Lookup lookup() { return gated::kPlainUp<F> ? Lookup::kGated : Lookup::kNone; }
  F f;

  template <class X, class V>
  NL_FN Results<V, 1> operator()(X gate, V up) const {
    return {{gated::value(f, gate, up)}};
  }
};

template <class F>
struct GatedBackward : PassOf<GateAndUp, NONLIN_BACKWARD> {
  static constexpr Lookup lookup() {
    return gated::kPlainUp<F> && kNeverFlat<F, 1> ? Lookup::kGatedBackward : Lookup::kNone;
  }
  F f;

  template <class X, class V>
  NL_FN Results<V, 2> operator()(V grad, X gate, V up) const {
    return {{chain(grad, gated::by_gate<1>(f, gate, up)), chain(grad, gated::by_up(f, gate, up))}};
  }
};

template <class F>
struct GatedDoubleBackward : PassOf<GateAndUp, NONLIN_DOUBLE_BACKWARD> {
  F f;

  template <class V>
  NL_FN Results<V, 3> operator()(V gg_gate, V gg_up, V grad, V gate, V up) const {
    const auto mixed = scaled(grad, gated::by_both(f, gate, up));
    const auto curvature = scaled(grad, gated::by_gate<2>(f, gate, up));
    return {
        {chain(gg_gate, gated::by_gate<1>(f, gate, up)) + chain(gg_up, gated::by_up(f, gate, up)),
         chain(gg_gate, curvature) + chain(gg_up, mixed), chain(gg_gate, mixed)}};
  }
};

}  // namespace nonlin::passes

// The passes of y = f(x). X is V, except where f is a lookup table.
#pragma once

#include "core/passes/pass.h"

namespace nonlin::passes {

// Most passes of a piecewise linear op give zeros alone. Such a pass is replaced by its `Zero`, so
// that they share one kernel, which shortens the build.
struct Constant {
  template <int kOrder, class V>
  NL_FN Flat derivative(V /*x*/) const {
    return {};
  }
};

template <class F>
struct Forward : PassOf<OneInput, NONLIN_FORWARD> {
  static constexpr Lookup lookup() { return Lookup::kValue; }
  F f;

  template <class X>
  NL_FN auto operator()(X x) const {
    return Results<decltype(f.value(x)), 1>{{f.value(x)}};
  }
};

template <class F, int kOrder>
struct Backward : PassOf<OneInput, NONLIN_BACKWARD> {
  using Zero = Backward<Constant, 1>;
  static constexpr Lookup lookup() {
    return kNeverFlat<F, kOrder> ? Lookup::kBackward : Lookup::kNone;
  }
  F f;

  template <class V, class X>
  NL_FN Results<V, 1> operator()(V grad, X x) const {
    return {{chain(grad, f.template derivative<kOrder>(x))}};
  }
};

template <class F, int kOrder>
struct BackwardFromOutput : PassOf<OneInput, NONLIN_BACKWARD_FROM_OUTPUT> {
  using Zero = Backward<Constant, 1>;
  static constexpr bool kLight = kOrder == 1;
  F f;

  template <class V>
  NL_FN Results<V, 1> operator()(V grad, V y) const {
    return {{chain(grad, f.template derivative_from_output<kOrder>(y))}};
  }
};

template <class F, int kOrder>
struct DoubleBackward : PassOf<OneInput, NONLIN_DOUBLE_BACKWARD> {
  using Zero = DoubleBackward<Constant, 1>;
  static constexpr Lookup lookup() {
    return kNeverFlat<F, kOrder> && kNeverFlat<F, kOrder + 1> ? Lookup::kDoubleBackward
                                                              : Lookup::kNone;
  }
  F f;

  template <class V, class X>
  NL_FN Results<V, 2> operator()(V grad_grad, V grad, X x) const {
    return {{chain(grad_grad, f.template derivative<kOrder>(x)),
             chain(grad_grad, scaled(grad, f.template derivative<kOrder + 1>(x)))}};
  }
};

}  // namespace nonlin::passes

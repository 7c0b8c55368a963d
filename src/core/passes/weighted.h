// The passes of y = f(x, weight). A weight's gradient comes out term by term; the back end sums it.
#pragma once

#include "core/passes/pass.h"

namespace nonlin::passes {

template <class F>
struct WeightedForward : PassShape<2, 1> {
  static constexpr unsigned kWeights = 1 << 1;
  F f;

  template <class V>
  NL_FN Results<V, 1> operator()(V x, V weight) const {
    return {{f.value(x, weight)}};
  }
};

template <class F>
struct WeightedBackward : PassShape<3, 2> {
  static constexpr unsigned kWeights = 1 << 2 | 1 << 4;
  F f;

  template <class V>
  NL_FN Results<V, 2> operator()(V grad, V x, V weight) const {
    return {{chain(grad, f.by_x(x, weight)), chain(grad, f.by_weight(x, weight))}};
  }
};

// Every weighted op is piecewise linear in x.
template <class F>
struct WeightedDoubleBackward : PassShape<5, 3> {
  static constexpr unsigned kWeights = 1 << 1 | 1 << 4 | 1 << 7;
  F f;

  template <class V>
  NL_FN Results<V, 3> operator()(V gg_x, V gg_weight, V grad, V x, V weight) const {
    const auto mixed = scaled(grad, f.by_x_and_weight(x, weight));
    return {{chain(gg_x, f.by_x(x, weight)) + chain(gg_weight, f.by_weight(x, weight)),
             chain(gg_weight, mixed),
             chain(gg_x, mixed) + chain(gg_weight, scaled(grad, f.by_weight_twice(x, weight)))}};
  }
};

}  // namespace nonlin::passes

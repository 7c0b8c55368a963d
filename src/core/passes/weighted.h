// The passes of y = f(inputs..., weights...). A weight's gradient comes out term by term; the back
// end sums it. The op gives its value, its gradient and its Hessian: see math/partials.h.
#pragma once

#include "core/passes/gated.h"
#include "math/partials.h"

namespace nonlin::passes {

template <class Declared>
using InputsOf = std::make_integer_sequence<int, Declared::kTensors.count>;

// Tables serve a weighted gate wherever they serve the same pass of the gate alone.
template <class F, template <class> class GatedPass>
constexpr Lookup if_gate_has_tables(Lookup lookup) {
  if constexpr (kIsWeightedGate<F>) {
    if (GatedPass<typename F::Gate>::lookup() != Lookup::kNone) return lookup;
  }
  return Lookup::kNone;
}

template <class F, class Declared>
struct WeightedForward : PassOf<Declared, NONLIN_FORWARD> {
  static constexpr Lookup lookup() {
    return if_gate_has_tables<F, GatedForward>(Lookup::kWeightedGate);
  }
  F f;

  template <class X, class V, class... Rest>
  NL_FN Results<V, 1> operator()(X x, V second, Rest... rest) const {
    return {{f.value(x, second, rest...)}};
  }
};

template <class F, class Declared, class Inputs = InputsOf<Declared>>
struct WeightedBackward;

template <class F, class Declared, int... kI>
struct WeightedBackward<F, Declared, std::integer_sequence<int, kI...>>
    : PassOf<Declared, NONLIN_BACKWARD> {
  static constexpr Lookup lookup() {
    return if_gate_has_tables<F, GatedBackward>(Lookup::kWeightedGateBackward);
  }
  F f;

  template <class V, class... Inputs>
  NL_FN Results<V, sizeof...(kI)> operator()(V grad, Inputs... inputs) const {
    const auto gradient = f.gradient(inputs...);
    return {{chain(grad, gradient.template at<kI>())...}};
  }
};

// With gg the cotangents: d_grad = gg . gradient, and d_input[i] = grad (gg . Hessian[i]).
template <class F, class Declared, class Inputs = InputsOf<Declared>>
struct WeightedDoubleBackward;

template <class F, class Declared, int... kI>
struct WeightedDoubleBackward<F, Declared, std::integer_sequence<int, kI...>>
    : PassOf<Declared, NONLIN_DOUBLE_BACKWARD> {
  static constexpr int kCount = sizeof...(kI);
  F f;

  template <class V, class... Rest>
  NL_FN Results<V, kCount + 1> operator()(V gg_x, Rest... rest) const {
    const V given[] = {gg_x, rest...};  // gg..., grad, inputs...
    const auto gradient = f.gradient(given[kCount + 1 + kI]...);
    const auto hessian = f.hessian(given[kCount + 1 + kI]...);
    return {{add_chained(Flat{}, given, gradient.template at<kI>()...),
             d_input<kI>(given, given[kCount], hessian)...}};
  }

  // A weight's gradient starts from +0, as a sum does.
  template <int kRow, class V, class Hessian>
  static NL_FN V d_input(const V* gg, V grad, const Hessian& hessian) {
    using Start = std::conditional_t<kRow == 0, Flat, ElementOf<V>>;
    return add_chained(Start{}, gg,
                       scaled(grad, hessian.template at<kHessianEntry<kCount, kRow, kI>>())...);
  }
};

}  // namespace nonlin::passes

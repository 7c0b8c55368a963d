// A first backward pass and the forward pass as one. Each result has the bits of its own pass, and
// the compiler computes once what the two have in common.
#pragma once

#include "core/passes/pass.h"

namespace nonlin::passes {

template <class Backward, class Forward>
struct WithValue : PassOf<typename Backward::Declaration, NONLIN_BACKWARD_AND_VALUE> {
  static constexpr bool kGivesValue = true;
  static constexpr Lookup lookup() { return with_value(Backward::lookup()); }
  decltype(Forward::f) f;

  template <class V, class... Inputs>
  NL_FN Results<V, Backward::kOutputs + 1> operator()(V grad, Inputs... inputs) const {
    return joined(Backward{{}, f}(grad, inputs...), value(inputs...),
                  std::make_integer_sequence<int, Backward::kOutputs>{});
  }

  template <class... Inputs>
  NL_FN auto value(Inputs... inputs) const {
    return Forward{{}, f}(inputs...).lanes[0];
  }

  template <class Gradients, class V, int... kI>
  static NL_FN Results<V, sizeof...(kI) + 1> joined(const Gradients& gradients, V y,
                                                    std::integer_sequence<int, kI...> /*each*/) {
    return {{gradients.lanes[kI]..., y}};
  }
};

}  // namespace nonlin::passes

#pragma once

#include "math/swish.h"
#include "ops/op.h"

namespace nonlin::ops {

// Swish with alpha = 1: math/swish.h has the formulas.
// Worst error over all float32 inputs: 2.4 ULP (f), 3.82 ULP (f').
template <class T>
struct Silu {
  static constexpr About kAbout = {
      .name = "silu",
      .doc = "The sigmoid linear unit, also called swish.",
      .formula = "x sigmoid(x)",
      .costly = true,
  };

  template <class V>
  NL_FN V value(V x) const {
    return Swish<T, false>(1).value(x);
  }

  template <int kOrder, class V>
  NL_FN V derivative(V x) const {
    return Swish<T, false>(1).template derivative<kOrder>(x);
  }
};

}  // namespace nonlin::ops

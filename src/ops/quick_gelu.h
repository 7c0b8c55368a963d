#pragma once

#include "math/swish.h"
#include "ops/op.h"

namespace nonlin::ops {

// Swish with alpha = 1.702: math/swish.h has the formulas.
// Worst error over all float32 inputs: 2.49 ULP (f), 3.79 ULP (f').
template <class T>
struct QuickGelu {
  static constexpr About kAbout = {
      .name = "quick_gelu",
      .doc = "The sigmoid approximation of GELU, as CLIP uses it.",
      .formula = "x sigmoid(1.702 x)",
      .costly = true,
  };

  static constexpr T kAlpha = static_cast<T>(1.702);

  template <class V>
  NL_FN V value(V x) const {
    return Swish<T>(kAlpha).value(x);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    return Swish<T>(kAlpha).template derivative<kOrder>(x);
  }
};

}  // namespace nonlin::ops

#pragma once

#include "math/gelu_erf.h"
#include "math/gelu_tanh.h"
#include "ops/op.h"

namespace nonlin::ops {

// math/gelu_erf.h and math/gelu_tanh.h derive the two forms.
// Worst error over all float32 inputs: 3.5 ULP (f), 3.34 ULP (f').
// With tanh: 2.47 ULP (f), 3.33 ULP (f').
template <class T>
struct Gelu {
  static constexpr const char* kForms[] = {"none", "tanh"};
  static constexpr Param kParams[] = {
      choice("approximate", kForms, "The exact form, or the one with tanh.")};
  static constexpr About kAbout = {
      .name = "gelu",
      .doc = "The Gaussian error linear unit.",
      .formula = "x Phi(x); with tanh, x (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))) / 2",
      .params = kParams,
      .costly = true,
  };

  using Formulas = OneOf<GeluErf<T>, GeluTanh<T>>;
};

}  // namespace nonlin::ops

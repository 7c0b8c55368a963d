#pragma once

#include "math/gelu_erf.h"
#include "math/gelu_tanh.h"
#include "ops/op.h"

namespace nonlin::ops {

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

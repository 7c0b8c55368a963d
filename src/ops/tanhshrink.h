#pragma once

#include "math/tanh.h"
#include "ops/op.h"

namespace nonlin::ops {

template <class T>
struct Tanhshrink {
  static constexpr About kAbout = {
      .name = "tanhshrink",
      .doc = "What tanh takes away: a smooth softshrink.",
      .formula = "x - tanh(x)",
      .costly = true,
  };

  template <class V>
  NL_FN V value(V x) const {
    const V a = abs(x);
    return times_sign(
        select(a < kTanhSeriesEnd, near(a), (a - 1) + tanh_complement(logistic_of(x, 2))), x);
  }

  template <int kOrder, class V>
  NL_FN auto derivative(V x) const {
    const V from_tanh = tanh_derivative<kOrder>(logistic_of(x, 2), x);
    if constexpr (kOrder == 1) {  // tanh(x)^2 = (x - value)^2
      const V a = abs(x);
      return select(a < kTanhSeriesEnd, fma(a, a, near(a) * fnma(a, 2, near(a))), 1 - from_tanh);
    } else {
      return -from_tanh;
    }
  }

 private:
  // The cube is rounded once.
  template <class V>
  static NL_FN V near(V a) {
    const V square = a * a;
    return fma(a, square, a * fma(a, a, -square)) / tanh_cube_ratio(square);
  }
};

}  // namespace nonlin::ops

#pragma once

#include "ops/hardtanh.h"
#include "ops/op.h"

namespace nonlin::ops {

template <class T>
struct Relu6 : Hardtanh<T> {
  static constexpr About kAbout = {
      .name = "relu6",
      .doc = "A ReLU that saturates at 6.",
      .formula = "min(max(x, 0), 6)",
      .kinks = "At 0 and 6 the slope is 0.",
  };

  NL_FN explicit Relu6(const T* /*params*/) : Hardtanh<T>(0, 6) {}
};

}  // namespace nonlin::ops

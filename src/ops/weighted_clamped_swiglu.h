#pragma once

#include "ops/clamped_swiglu.h"
#include "ops/weighted_gate.h"

namespace nonlin::ops {

template <class T>
struct WeightedClampedSwiglu : WeightedGate<ClampedSwiglu<T>> {
  static constexpr About kAbout = WeightedGate<ClampedSwiglu<T>>::about(
      "weighted_clamped_swiglu",
      "The clamped SwiGLU times a weight per row, such as a router's for each token.",
      "clamped_swiglu(gate, up) weight");
};

}  // namespace nonlin::ops

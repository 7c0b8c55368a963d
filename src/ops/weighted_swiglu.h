#pragma once

#include "ops/swiglu.h"
#include "ops/weighted_gate.h"

namespace nonlin::ops {

template <class T>
struct WeightedSwiglu : WeightedGate<Swiglu<T>> {
  static constexpr About kAbout = WeightedGate<Swiglu<T>>::about(
      "weighted_swiglu", "SwiGLU times a weight per row, such as a router's for each token.",
      "silu(gate) up weight");
};

}  // namespace nonlin::ops

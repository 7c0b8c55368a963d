#pragma once

#include "ops/geglu.h"
#include "ops/weighted_gate.h"

namespace nonlin::ops {

template <class T>
struct WeightedGeglu : WeightedGate<Geglu<T>> {
  static constexpr About kAbout = WeightedGate<Geglu<T>>::about(
      "weighted_geglu", "GeGLU times a weight per row, such as a router's for each token.",
      "gelu(gate) up weight");
};

}  // namespace nonlin::ops

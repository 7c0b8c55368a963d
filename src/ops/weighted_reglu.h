#pragma once

#include "ops/reglu.h"
#include "ops/weighted_gate.h"

namespace nonlin::ops {

template <class T>
struct WeightedReglu : WeightedGate<Reglu<T>> {
  static constexpr About kAbout = WeightedGate<Reglu<T>>::about(
      "weighted_reglu", "ReGLU times a weight per row, such as a router's for each token.",
      "relu(gate) up weight");
};

}  // namespace nonlin::ops

#pragma once

#include "ops/sigmoid_glu.h"
#include "ops/weighted_gate.h"

namespace nonlin::ops {

template <class T>
struct WeightedSigmoidGlu : WeightedGate<SigmoidGlu<T>> {
  static constexpr About kAbout = WeightedGate<SigmoidGlu<T>>::about(
      "weighted_sigmoid_glu",
      "The sigmoid-gated unit times a weight per row, such as a router's for each token.",
      "sigmoid(gate) up weight");
};

}  // namespace nonlin::ops

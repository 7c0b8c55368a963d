// The contract's error bounds.
#pragma once

#include <array>

#include "harness/variant.h"

namespace proof {

// In ULP, for the value (order 0) or a derivative, with an incoming gradient of 1.
inline double error_bound(const Variant& variant, Dtype dtype, int order) {
  constexpr std::array<double, kMaxOrder + 1> kWide = {3.5, 4, 8, 16};
  constexpr std::array<double, kMaxOrder + 1> kNarrow = {0.501, 1, 1, 1};
  if (definition_of(variant.op->name).exact) return 0;
  return (is_16_bit(dtype) ? kNarrow : kWide)[order] * (variant.primary ? 1 : 2);
}

inline constexpr double kProductFactor = 2;   // For another gradient, or a gate.
inline constexpr double kWeightSumBound = 4;  // In ULP of the sum of the terms' magnitudes.
inline double row_bound(Dtype dtype) { return is_16_bit(dtype) ? 1 : 8; }

}  // namespace proof

// A true result with all that the error bounds need, and the distance of a result from it.
#pragma once

#include <cmath>

#include "oracle/dtype.h"

namespace proof {

struct Truth {
  static Truth of(Wide value) { return {value, std::abs(value), 0, false, false}; }
  static Truth unspecified() { return {0, 0, 0, false, true}; }

  Wide value = 0;
  Wide magnitude = 0;  // Its ULP is the unit of error. Above |value| near a root, and in a sum.
  Wide slack = 0;      // The absolute error that products add, where a factor underflows.
  bool flat = true;    // Identically zero, and so zero whatever multiplies it.
  bool open = false;   // The contract leaves it open, as for infinity times a factor near zero.
};

Truth operator+(const Truth& a, const Truth& b);

// The product of a computed factor with a gradient or a gate, for tensors of `dtype`.
Truth times(const Truth& factor, Wide multiplier, Dtype dtype);

// Infinite where a NaN or an infinity is wrong, or a flat region is not zero.
double ulp_error(double result, const Truth& truth, Dtype dtype);

}  // namespace proof

// The lanes that a GPU thread computes with.
#pragma once

#include "cuda/kernels/device.h"
#include "lanes/scalar_unit.h"

namespace nonlin::cuda {

// For 16-bit results. An IEEE division takes ten instructions, of the forty that an element's
// memory traffic hides. This one takes two, and its 1.5 ULP of float32 are 0.0002 ULP of float16. A
// divisor past 2^126 gives zero.
struct QuickUnit : ScalarUnit<float> {
  static NL_DEVICE float divide(float a, float b) { return a * approximate_reciprocal(b); }
};

template <int kSize>
using LanesOfSize = std::conditional_t<kSize == 2, Lanes<QuickUnit>,
                                       Scalar<std::conditional_t<kSize == 8, double, float>>>;

}  // namespace nonlin::cuda

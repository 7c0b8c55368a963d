#pragma once

#include "cuda/kernels/device.h"

namespace nonlin::cuda {

// Combines the values of threads whose indices differ only in the bits of `mask`, in a fixed order.
// merge(a, b) updates a, and is commutative, so each of them gets the same result.
template <int kThreads, class Values, class Merge>
NL_DEVICE void combine(const Block<kThreads>& block, Values& values, int mask, Merge merge) {
  for (int bit = 1; bit < kThreads; bit *= 2) {
    if ((mask & bit) == 0) continue;
    const Values others = block.exchange(values, bit);
    block.each_thread([&](int thread) { merge(values[thread], others[thread]); });
  }
}

}  // namespace nonlin::cuda

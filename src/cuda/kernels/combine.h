#pragma once

#include "cuda/kernels/device.h"

namespace nonlin::cuda {

// Combines the values of threads whose indices differ only in the bits of `mask`, in a fixed order.
// Each of them gets the same result. merge(a, b) updates a.
template <int kThreads, class Values, class Merge>
NL_DEVICE void combine(const Block<kThreads>& block, Values& values, int mask, Merge merge) {
  for (int bit = 1; bit < kThreads; bit *= 2) {
    if ((mask & bit) == 0) continue;
    const Values others = block.exchange(values, bit);
    block.each_thread([&](int thread) {
      const bool lower = (thread & bit) == 0;
      auto first = lower ? values[thread] : others[thread];
      merge(first, lower ? others[thread] : values[thread]);
      values[thread] = first;
    });
  }
}

}  // namespace nonlin::cuda

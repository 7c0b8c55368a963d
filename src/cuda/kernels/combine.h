#pragma once

#include "cuda/kernels/device.h"

namespace nonlin::cuda {

// Combines the values of threads whose indices differ only in the bits of `mask`, in a fixed order.
// merge(a, b) updates a, and is commutative, so each of them gets the same result. Each call in a
// clustered kernel has a kMeeting of its own.
template <int kMeeting = 0, class Threads, class Values, class Merge>
NL_DEVICE void combine(const Threads& team, Values& values, int mask, Merge merge) {
  const auto merge_with = [&](const Values& others) {
    team.each_thread([&](int thread) { merge(values[thread], others[thread]); });
  };
  const auto within_warps = [&](int bits) {
    NL_UNROLL for (int bit = 1; bit < kWarp; bit *= 2) {
      if ((bits & bit) != 0) merge_with(team.shuffle(values, bit));
    }
  };
  within_warps(mask);
  if (mask < kWarp) return;

  if ((mask & (mask + 1)) == 0) {
    // A warp's lanes agree by now, so each can fetch from another warp, and then another block.
    if (const int warps = (mask & ((1 << team.block_bits) - 1)) >> kWarpBits; warps != 0) {
      values = team.fetch(values, warps << kWarpBits, [&](int thread) {
        return (thread & ~(warps << kWarpBits)) | (thread & warps) << kWarpBits;
      });
      within_warps(warps);
    }
    if (team.cluster_bits > 0) {
      values = team.template from_blocks<kMeeting>(values);
      within_warps(mask >> team.block_bits);
    }
    return;
  }
  for (int bit = kWarp; bit <= mask; bit *= 2) {
    if ((mask & bit) != 0) {
      merge_with(team.fetch(values, bit, [&](int thread) { return thread ^ bit; }));
    }
  }
}

}  // namespace nonlin::cuda

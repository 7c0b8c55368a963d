// Inputs at which to compare an op with the oracle. All are seeded.
#pragma once

#include <cstdint>
#include <vector>

#include "oracle/oracle.h"

namespace proof {

// SplitMix64: the same numbers with every standard library.
class Random {
 public:
  using result_type = uint64_t;
  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return UINT64_MAX; }

  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t operator()() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  int64_t below(int64_t bound) { return static_cast<int64_t>((*this)() % bound); }
  double uniform(double low, double high) {
    return low + (high - low) * static_cast<double>((*this)() >> 11) * 0x1p-53;
  }
  double sign() { return below(2) == 0 ? -1 : 1; }

 private:
  uint64_t state_;
};

// Zeros, infinities, NaN, and the ends of the subnormal and normal ranges.
std::vector<double> special_values(Dtype dtype);

// The special values, and every kink and root with its neighbours.
std::vector<double> edge_inputs(const Oracle& oracle);

// Spread over the bulk, the tails down to underflow, the roots and all binades.
std::vector<double> random_inputs(const Oracle& oracle, int64_t count, uint64_t seed);

// Every bit pattern of a 16-bit dtype.
std::vector<double> all_inputs(Dtype dtype);

}  // namespace proof

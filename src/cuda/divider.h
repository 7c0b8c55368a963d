#pragma once

#include <bit>
#include <cstdint>

#include "lanes/inline.h"

namespace nonlin::cuda {

// Divides numbers below 2^31 by a multiplication and a shift (Granlund and Montgomery).
struct Divider {
  uint32_t divisor;
  uint32_t multiplier;
  uint32_t shift;

  static Divider by(int64_t divisor) {
    const auto d = static_cast<uint32_t>(divisor);
    const auto shift = static_cast<uint32_t>(std::bit_width(d - 1));
    return {d, static_cast<uint32_t>((((uint64_t{1} << shift) - d) << 32) / d + 1), shift};
  }

  // Leaves the quotient in n, and gives the remainder.
  NL_FN uint32_t split(uint32_t& n) const {
    const uint32_t quotient = (static_cast<uint32_t>(uint64_t{n} * multiplier >> 32) + n) >> shift;
    const uint32_t remainder = n - quotient * divisor;
    n = quotient;
    return remainder;
  }
};

}  // namespace nonlin::cuda

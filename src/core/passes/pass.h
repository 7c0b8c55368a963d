// A pass turns an op's formula into one elementwise function of several inputs and outputs. The
// back ends run passes, and know nothing else of ops.
#pragma once

#include <cstdint>
#include <type_traits>

#include "math/slope.h"

namespace nonlin {

template <class V, int kCount>
struct Results {
  V lanes[kCount];
};

// The forms of pass that 16-bit lookup tables can serve: each result is a function of one operand
// alone, times other operands.
enum class Lookup : uint8_t { kNone, kValue, kBackward, kDoubleBackward };

// What a pass declares. Operands are numbered inputs first.
template <int kInputCount, int kOutputCount>
struct PassShape {
  static constexpr int kInputs = kInputCount;
  static constexpr int kOutputs = kOutputCount;
  static constexpr int kOperands = kInputs + kOutputs;
  static constexpr unsigned kWeights =
      0;  // A bit for each operand that is held in the compute type.
  static constexpr Lookup lookup() { return Lookup::kNone; }
};

// A formula from the call's parameters, if it takes any.
template <class Formula, class T>
NL_FN Formula make_formula(const T* params) {
  if constexpr (std::is_empty_v<Formula>) {
    return {};
  } else {
    return Formula(params);
  }
}

}  // namespace nonlin

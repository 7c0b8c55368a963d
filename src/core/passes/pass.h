// A pass turns an op's formula into one elementwise function of several inputs and outputs. The
// back ends run passes, and know nothing else of ops.
#pragma once

#include <cstdint>
#include <type_traits>

#include "lanes/scalar_unit.h"
#include "math/slope.h"

namespace nonlin {

// The forms of pass that 16-bit lookup tables can serve: each result is a function of one operand
// alone, times other operands.
enum class Lookup : uint8_t { kNone, kValue, kBackward, kDoubleBackward, kGated, kGatedBackward };

// The operand that indexes the tables.
constexpr int indexed_operand(Lookup lookup) {
  if (lookup == Lookup::kValue || lookup == Lookup::kGated) return 0;
  return lookup == Lookup::kDoubleBackward ? 2 : 1;
}

// A table cannot mark a flat region.
template <class F, int kOrder>
inline constexpr bool kNeverFlat = requires(const F f, Scalar<float> x) {
  x = f.template derivative<kOrder>(x);
};

// What a pass declares. Operands are numbered inputs first.
template <int kInputCount, int kOutputCount>
struct PassShape {
  static constexpr int kInputs = kInputCount;
  static constexpr int kOutputs = kOutputCount;
  static constexpr int kOperands = kInputs + kOutputs;
  static constexpr unsigned kWeights =
      0;                                 // A bit for each operand that is held in the compute type.
  static constexpr bool kLight = false;  // Cheap, as a rule, even where the op is costly.
  static constexpr Lookup lookup() { return Lookup::kNone; }
};

// A pass over whole rows: see math/row.h.
template <class F>
struct RowPass : PassShape<F::kInputs, F::kOutputs> {
  F f;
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

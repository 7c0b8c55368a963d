// A pass turns an op's formula into one elementwise function of several inputs and outputs. The
// back ends run passes, and know nothing else of ops.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "lanes/scalar_unit.h"
#include "math/slope.h"
#include "schema/operands.h"

namespace nonlin {

// The forms of pass that 16-bit lookup tables can serve: each result is a function of one operand
// alone, times other operands.
enum class Lookup : uint8_t {
  kNone,
  kValue,
  kBackward,
  kSelectingBackward,  // It takes a factor of 0 for a flat region.
  kDoubleBackward,
  kGated,
  kGatedBackward,
  kWeightedGate,
  kWeightedGateBackward,
  kBackwardAndValue,
  kSelectingBackwardAndValue,
  kGatedBackwardAndValue,
  kWeightedGateBackwardAndValue
};

// The form of a backward pass that gives the value too.
constexpr Lookup with_value(Lookup backward) {
  switch (backward) {
    case Lookup::kBackward:
      return Lookup::kBackwardAndValue;
    case Lookup::kSelectingBackward:
      return Lookup::kSelectingBackwardAndValue;
    case Lookup::kGatedBackward:
      return Lookup::kGatedBackwardAndValue;
    case Lookup::kWeightedGateBackward:
      return Lookup::kWeightedGateBackwardAndValue;
    default:
      return Lookup::kNone;
  }
}

// The operand that indexes the tables.
constexpr int indexed_operand(Lookup lookup) {
  if (lookup == Lookup::kValue || lookup == Lookup::kGated || lookup == Lookup::kWeightedGate)
    return 0;
  return lookup == Lookup::kDoubleBackward ? 2 : 1;
}

// A table cannot mark a flat region.
template <class F, int kOrder>
inline constexpr bool kNeverFlat = requires(const F f, Scalar<float> x) {
  x = f.template derivative<kOrder>(x);
};

// Types that carry an op's tensors to its passes.
struct OneInput {
  static constexpr Tensors kTensors = kOneInput;
};
struct GateAndUp {
  static constexpr Tensors kTensors = kGateAndUp;
};
struct GateUpAndWeight {
  static constexpr Tensors kTensors = kGateUpAndWeight;
};
template <class Op>
struct TensorsOf {
  static constexpr Tensors kTensors = Op::kAbout.tensors;
};

// The base of every pass: its OperandKinds, as the plain constants that device code can read.
template <class Declared, nonlin_pass kPass>
struct PassOf {
  using Declaration = Declared;
  static constexpr OperandKinds kKinds = signature_of(Declared::kTensors, kPass);
  static constexpr int kInputs = kKinds.inputs;
  static constexpr int kOperands = kKinds.operands;
  static constexpr int kOutputs = kOperands - kInputs;
  static constexpr int kLead = kKinds.lead;
  static constexpr unsigned kWide = kKinds.wide;
  static constexpr unsigned kIndices = kKinds.indices;
  static constexpr unsigned kElementInputs = kKinds.per_element() & kKinds.input_mask();
  static constexpr unsigned kElementOutputs = kKinds.per_element() & kKinds.output_mask();
  static constexpr unsigned kRowInputs = kKinds.per_row & kKinds.input_mask();
  static constexpr unsigned kRowOutputs = kKinds.per_row & kKinds.output_mask();
  static constexpr unsigned kSummed = kKinds.per_channel & kKinds.output_mask();

  static constexpr bool kLight = false;  // Cheap, as a rule, even where the op is costly.
  static constexpr Lookup lookup() { return Lookup::kNone; }
};

// A pass over whole rows: see math/row.h.
template <class Op, class F, nonlin_pass kPass>
struct RowPass : PassOf<TensorsOf<Op>, kPass> {
  F f;
};

NL_FN constexpr bool has_operand(unsigned mask, int operand) { return (mask >> operand & 1) != 0; }

template <unsigned kMask>
inline constexpr int kCountOf = std::popcount(kMask);

// How many of a mask's operands come before this one.
template <unsigned kMask, int kOperand>
inline constexpr int kRankIn = kCountOf<kMask&((1U << kOperand) - 1)>;

template <unsigned kMask, int... kFound>
struct OperandList : OperandList<kMask&(kMask - 1), kFound..., std::countr_zero(kMask)> {};
template <int... kFound>
struct OperandList<0, kFound...> {
  using Type = std::integer_sequence<int, kFound...>;
};

// A mask's operands, in order.
template <unsigned kMask>
using OperandsIn = typename OperandList<kMask>::Type;

// A weighted formula that is a gated one times its weight: see math/gated.h.
template <class Formula>
inline constexpr bool kIsWeightedGate = requires {
  typename Formula::Gate;
};

// A formula from the call's parameters, if it takes any.
template <class Formula, class T>
NL_FN Formula make_formula(const T* params) {
  if constexpr (std::is_empty_v<Formula>) {
    return {};
  } else if constexpr (kIsWeightedGate<Formula>) {
    return {make_formula<typename Formula::Gate>(params + 1)};  // Its own follow `dim`.
  } else {
    return Formula(params);
  }
}

}  // namespace nonlin

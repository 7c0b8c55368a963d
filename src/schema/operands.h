// The tensors of an op, and from them the operands of each of its passes. The C schema, validation,
// the plans, and the loads and stores of every back end follow from these descriptors.
#pragma once

#include <algorithm>
#include <array>

#include "nonlin/nonlin.h"

namespace nonlin {

inline constexpr int kMaxInputs = 8;                     // Of a forward pass.
inline constexpr int kMaxSums = 4;                       // And so of weights.
inline constexpr int kMaxOperands = 3 * kMaxInputs + 2;  // Those of a double backward pass.

struct Operand {
  const char* name = "";
  nonlin_role role = NONLIN_ROLE_DATA;
  nonlin_dtype_rule dtype = NONLIN_DTYPE_DATA;
};

constexpr Operand weight(const char* name) {
  return {name, NONLIN_ROLE_WEIGHT, NONLIN_DTYPE_DATA_OR_COMPUTE};
}

constexpr Operand element_weight(const char* name) {
  return {name, NONLIN_ROLE_ELEMENT_WEIGHT, NONLIN_DTYPE_DATA_OR_COMPUTE};
}

constexpr Operand per_row(const char* name) {
  return {name, NONLIN_ROLE_ROW, NONLIN_DTYPE_COMPUTE_OR_DATA};
}

// An integer for each row, such as a label.
constexpr Operand row_index(const char* name) {
  return {name, NONLIN_ROLE_ROW, NONLIN_DTYPE_INDEX};
}

inline constexpr int kMaxExtras = 3;

// Those of result = f(inputs...). An op may give extra results too, where the caller wants them.
struct Tensors {
  Operand inputs[kMaxInputs];
  int count;
  Operand result = {"y"};
  std::array<Operand, kMaxExtras> extras = {};
  int extra_count = 0;

  template <class... Extras>
  [[nodiscard]] constexpr Tensors and_on_request(Extras... others) const {
    Tensors tensors = *this;
    ((tensors.extras[tensors.extra_count++] = others), ...);
    return tensors;
  }

  [[nodiscard]] constexpr Tensors gives(Operand other) const {
    Tensors tensors = *this;
    tensors.result = other;
    return tensors;
  }
};

template <class... Inputs>
constexpr Tensors takes(Inputs... inputs) {
  return {{inputs...}, sizeof...(Inputs)};
}

inline constexpr Operand kX = {"x"};
inline constexpr Tensors kOneInput = takes(kX);
inline constexpr Tensors kGateAndUp = takes(Operand{"gate"}, Operand{"up"});
inline constexpr Tensors kGateUpAndWeight = takes(Operand{"gate"}, Operand{"up"}, weight("weight"));
// y may be float32 for a 16-bit x.
inline constexpr Tensors kWithWideResult =
    takes(kX).gives({"y", NONLIN_ROLE_DATA, NONLIN_DTYPE_DATA_OR_COMPUTE});

// A tensor of the op, or a gradient of one, in a pass. Its full name is prefix + name.
struct PassOperand : Operand {
  const char* prefix = "";
  bool optional = false;  // As in nonlin_argument.
  int like = 0;
};

// What the back ends need to know of a pass's operands. A mask has bit i set for operand i.
struct OperandKinds {
  int inputs = 0;  // They come first.
  int operands = 0;
  int lead = 0;  // The input that the others must agree with: x or y, rather than a gradient.
  unsigned per_channel = 0;  // An output of this kind is summed; any other is written.
  unsigned per_row = 0;
  unsigned halves = 0;
  unsigned indices = 0;
  unsigned wide = 0;  // May have the compute type beside 16-bit data.

  [[nodiscard]] constexpr unsigned input_mask() const { return (1U << inputs) - 1; }
  [[nodiscard]] constexpr unsigned output_mask() const { return (1U << operands) - (1U << inputs); }
  [[nodiscard]] constexpr unsigned per_element() const {
    return ((1U << operands) - 1) & ~(per_channel | per_row);
  }
};

struct Signature : OperandKinds {
  PassOperand operand[kMaxOperands];

  constexpr void add_input(const PassOperand& input) {
    if (input.role == NONLIN_ROLE_DATA) lead = inputs;
    ++inputs;
    add_output(input);
  }

  constexpr void add_output(const PassOperand& output) {
    const unsigned bit = 1U << operands;
    operand[operands++] = output;
    if (output.role == NONLIN_ROLE_WEIGHT) per_channel |= bit;
    if (output.role == NONLIN_ROLE_ROW) per_row |= bit;
    if (output.role == NONLIN_ROLE_HALF) halves |= bit;
    if (output.dtype == NONLIN_DTYPE_INDEX) {
      indices |= bit;
    } else if (output.dtype != NONLIN_DTYPE_DATA) {
      wide |= bit;
    }
  }
};

// The operands of each pass, as the comments of nonlin_pass list them.
constexpr Signature signature_of(const Tensors& tensors, nonlin_pass pass) {
  const bool second = pass == NONLIN_DOUBLE_BACKWARD || pass == NONLIN_DOUBLE_BACKWARD_FROM_OUTPUT;
  const bool from_output =
      pass == NONLIN_BACKWARD_FROM_OUTPUT || pass == NONLIN_DOUBLE_BACKWARD_FROM_OUTPUT;
  const bool with_value = pass == NONLIN_BACKWARD_AND_VALUE;
  const Tensors saved = from_output ? takes(tensors.result) : tensors;
  // A first derivative is by the op's inputs, a second by whatever the first was given.
  const Tensors& varied = second ? saved : tensors;
  const auto has_gradient = [](const Operand& input) { return input.dtype != NONLIN_DTYPE_INDEX; };
  const auto gradients =
      static_cast<int>(std::count_if(varied.inputs, varied.inputs + varied.count, has_gradient));
  const auto renamed = [](Operand operand, const char* name) {
    operand.name = name;
    return operand;
  };
  const Operand grad = renamed(tensors.result, "grad");
  const int grad_at = second ? gradients : 0;
  const int saved_at = pass == NONLIN_FORWARD ? 0 : grad_at + 1;

  Signature signature;
  for (int i = 0; second && i < varied.count; ++i) {
    const Operand& input = varied.inputs[i];
    if (!has_gradient(input)) continue;
    signature.add_input(gradients == 1
                            ? PassOperand{renamed(input, "grad_grad"), "", true, saved_at + i}
                            : PassOperand{input, "gg_", true, saved_at + i});
  }
  if (pass != NONLIN_FORWARD) signature.add_input({grad, "", false, grad_at});
  for (int i = 0; i < saved.count; ++i)
    signature.add_input({saved.inputs[i], "", false, saved_at + i});
  if (pass == NONLIN_FORWARD) {
    signature.add_output({tensors.result, "", false, 0});
    for (int i = 0; i < tensors.extra_count; ++i)
      signature.add_output({tensors.extras[i], "", true, 0});
    return signature;
  }
  for (int i = 0; i < tensors.extra_count; ++i)
    signature.add_input({tensors.extras[i], "grad_", true, grad_at});
  if (second) signature.add_output({grad, "d_", true, grad_at});
  const bool several = second || with_value || gradients > 1;
  for (int i = 0; i < varied.count; ++i) {
    if (has_gradient(varied.inputs[i]))
      signature.add_output({varied.inputs[i], "d_", several, saved_at + i});
  }
  if (with_value) signature.add_output({tensors.result, "", true, saved_at});
  return signature;
}

}  // namespace nonlin

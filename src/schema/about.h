// How an op describes itself: its name, tensors and parameters.
#pragma once

#include <array>
#include <limits>
#include <span>
#include <utility>

#include "nonlin/nonlin.h"
#include "schema/operands.h"

namespace nonlin {

inline constexpr int kMaxParams = 8;

// A call's parameters, in the schema's order, rounded as their kinds say.
template <class T>
using Params = std::array<T, kMaxParams>;

struct Param {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  static constexpr double kRequired = std::numeric_limits<double>::quiet_NaN();

  const char* name;
  double default_value;
  const char* doc;
  nonlin_param_kind kind = NONLIN_PARAM_REAL;
  std::span<const char* const> choices = {};
  bool rounds_to_dtype = false;  // Otherwise to the compute type.
  bool may_be_negative = true;
  double min_magnitude = 0;
  double max_magnitude = kInfinity;
  bool is_ignored_index = false;

  [[nodiscard]] constexpr Param not_negative() const {
    Param param = *this;
    param.may_be_negative = false;
    return param;
  }
};

// A real number, infinities included.
constexpr Param real(const char* name, double default_value, const char* doc) {
  return {name, default_value, doc};
}

// A value that elements are compared with or replaced by, so rounded to the tensor's dtype.
constexpr Param break_point(const char* name, double default_value, const char* doc) {
  return {.name = name, .default_value = default_value, .doc = doc, .rounds_to_dtype = true};
}

// A multiplier. Its limit leaves float32 room for its square.
constexpr Param factor(const char* name, double default_value, const char* doc) {
  return {.name = name, .default_value = default_value, .doc = doc, .max_magnitude = 1e12};
}

// A multiplier that is also divided by.
constexpr Param scale(const char* name, double default_value, const char* doc) {
  Param param = factor(name, default_value, doc);
  param.min_magnitude = 1e-12;
  return param;
}

constexpr Param dimension(int default_value, const char* doc) {
  return {"dim", static_cast<double>(default_value), doc, NONLIN_PARAM_DIM};
}

// The one value outside its row that the op's index may have.
constexpr Param ignored_index(const char* name, double default_value, const char* doc) {
  return {.name = name, .default_value = default_value, .doc = doc, .is_ignored_index = true};
}

// One of several names; the first is the default. An op has at most one such parameter.
constexpr Param choice(const char* name, std::span<const char* const> choices, const char* doc) {
  return {name, 0, doc, NONLIN_PARAM_CHOICE, choices};
}

// Says what is wrong with parameters that are each in range, or gives null.
using Objection = const char* (*)(const Params<double>& params);

struct About {
  const char* name;
  const char* doc;
  const char* formula;
  const char* kinks = "";
  nonlin_family family = NONLIN_POINTWISE;
  Tensors tensors = kOneInput;
  std::span<const Param> params = {};
  Objection objection = nullptr;
  Objection output_objection = nullptr;  // Where the output does not determine the derivative.
  // In place of a choice parameter. `extras` has a bit for each extra result that the call asks
  // for, or gives a gradient of.
  int (*choice_of)(const Params<double>& params, nonlin_pass pass, unsigned extras) = nullptr;
  // The formula costs more than moving the data does. Then 16-bit tensors go through lookup
  // tables, and threads pay off sooner.
  bool costly = false;
  bool has_double_backward = true;

  [[nodiscard]] constexpr bool works_on_rows() const {
    return family == NONLIN_ROW || family == NONLIN_REDUCTION;
  }
};

// The passes that give a family's first and second derivatives.
constexpr std::pair<nonlin_pass, nonlin_pass> derivative_passes(nonlin_family family) {
  if (family == NONLIN_ROW)
    return {NONLIN_BACKWARD_FROM_OUTPUT, NONLIN_DOUBLE_BACKWARD_FROM_OUTPUT};
  return {NONLIN_BACKWARD, NONLIN_DOUBLE_BACKWARD};
}

// The formulas that an op's choice parameter picks from, in its order.
template <class... Formulas>
struct OneOf {};

// An op with no choice is its own formula.
template <class Op>
struct FormulasOf {
  using Type = OneOf<Op>;
};
template <class Op>
requires requires { typename Op::Formulas; }
struct FormulasOf<Op> {
  using Type = typename Op::Formulas;
};

}  // namespace nonlin

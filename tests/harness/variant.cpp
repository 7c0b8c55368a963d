#include "harness/variant.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <stdexcept>

namespace proof {
namespace {

size_t index_of(const nonlin_op* op, const std::string& name) {
  for (size_t i = 0; i < op->num_params; ++i) {
    if (name == op->params[i].name) return i;
  }
  throw std::invalid_argument(std::string(op->name) + " has no parameter " + name);
}

}  // namespace

std::string Variant::name() const {
  std::ostringstream changed;
  for (size_t i = 0; i < values.size(); ++i) {
    const nonlin_param& param = op->params[i];
    if (param.required == 0 && values[i] == param.default_value) continue;
    changed << (changed.tellp() > 0 ? "," : "") << param.name << "=";
    if (values[i] >= 0 && values[i] < static_cast<double>(param.num_choices)) {
      changed << param.choices[static_cast<size_t>(values[i])];
    } else {
      changed << values[i];
    }
  }
  return op->name + (changed.tellp() > 0 ? "(" + changed.str() + ")" : "");
}

Variant Variant::with(const Setting& changes) const {
  Variant result = *this;
  for (const auto& [name, value] : changes) {
    const size_t i = index_of(op, name);
    if (op->params[i].kind == NONLIN_PARAM_REAL && value != values[i]) result.primary = false;
    result.values[i] = value;
  }
  return result;
}

Params Variant::params(Dtype dtype) const {
  Params result{{}, dtype};
  for (size_t i = 0; i < values.size(); ++i) result.values[op->params[i].name] = values[i];
  return result;
}

Oracle Variant::oracle(Dtype dtype) const { return {definition_of(op->name), params(dtype)}; }

bool Variant::has_dim() const {
  return std::ranges::count(params_of(op), NONLIN_PARAM_DIM, &nonlin_param::kind) > 0;
}

size_t Variant::axis(size_t rank) const {
  if (rank <= 1) return 0;
  const auto dim = static_cast<int64_t>(values[index_of(op, "dim")]);
  return dim < 0 ? dim + rank : dim;
}

std::string Pass::name() const {
  constexpr std::array kNames = {"forward",
                                 "backward",
                                 "backward_from_output",
                                 "double_backward",
                                 "double_backward_from_output",
                                 "backward_and_value"};
  return kNames.at(kind) + (order == 1 ? "" : " of order " + std::to_string(order));
}

std::vector<const nonlin_op*> all_ops() {
  std::vector<const nonlin_op*> ops;
  for (size_t index = 0; const nonlin_op* op = nonlin_any_op_at(index); ++index) {
    if (op->defined == 0 && op != nonlin_find_op("log_prob")) ops.push_back(op);
  }
  return ops;
}

Variant default_variant(const nonlin_op* op) {
  Variant variant{op};
  for (const nonlin_param& param : params_of(op)) {
    variant.values.push_back(param.required != 0
                                 ? definition_of(op->name).settings.at(0).at(param.name)
                                 : param.default_value);
  }
  return variant;
}

std::vector<Variant> primary_variants(const nonlin_op* op) {
  std::vector<Variant> variants = {default_variant(op)};
  for (const nonlin_param& param : params_of(op)) {
    if (param.kind != NONLIN_PARAM_CHOICE) continue;
    std::vector<Variant> expanded;
    for (const Variant& variant : variants) {
      for (size_t choice = 0; choice < param.num_choices; ++choice) {
        expanded.push_back(variant.with({{param.name, static_cast<double>(choice)}}));
      }
    }
    variants = expanded;
  }
  return variants;
}

std::vector<Variant> other_variants(const Variant& primary) {
  std::vector<Variant> variants;
  for (const Setting& setting : definition_of(primary.op->name).settings) {
    const Variant variant = primary.with(setting);
    if (!variant.primary) variants.push_back(variant);
  }
  return variants;
}

std::vector<Pass> passes_of(const Variant& variant) {
  const auto invertible = definition_of(variant.op->name).invertible;
  const bool has_inverse = invertible == nullptr || invertible(variant.params(Dtype::kFloat64));
  std::vector<Pass> passes;
  for (int kind = 0; kind < NONLIN_PASS_COUNT; ++kind) {
    const nonlin_signature* signature = variant.op->passes[kind];
    for (int order = 1; signature != nullptr && order <= signature->max_order; ++order) {
      const Pass pass{static_cast<nonlin_pass>(kind), order};
      if (has_inverse || !pass.from_output()) passes.push_back(pass);
    }
  }
  return passes;
}

double parse_param(const nonlin_op* op, const std::string& name, const std::string& text) {
  const nonlin_param& param = op->params[index_of(op, name)];
  for (size_t choice = 0; choice < param.num_choices; ++choice) {
    if (text == param.choices[choice]) return static_cast<double>(choice);
  }
  return std::stod(text);
}

}  // namespace proof

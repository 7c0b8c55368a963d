#include "core/registry.h"

#include <cmath>

#include "core/made_once.h"
#include "core/passes/select.h"
#include "ops/list.h"

namespace nonlin {

namespace {

constexpr nonlin_argument kX = {"x", NONLIN_ROLE_DATA, 0, 0};

// The result, or a gradient of it.
nonlin_argument like_result(const About& about, const char* name) {
  return {name, about.halves ? NONLIN_ROLE_HALF : NONLIN_ROLE_DATA, 0, 0};
}

std::vector<nonlin_argument> forward_inputs(const About& about) {
  if (about.family == NONLIN_WEIGHTED) return {kX, {about.weight.name, about.weight.role, 0, 1}};
  if (about.family == NONLIN_GATED && !about.halves)
    return {{"gate", NONLIN_ROLE_DATA, 0, 0}, {"up", NONLIN_ROLE_DATA, 0, 1}};
  return {kX};
}

struct OpList {
#define NONLIN_DESCRIBE(Struct, index) \
  {ops::Struct<float>::kAbout, kHasFromOutput<ops::Struct<float>>, index},
  Op all[kOpCount] = {NONLIN_FOR_EACH_OP(NONLIN_DESCRIBE)};
#undef NONLIN_DESCRIBE
};

std::atomic<OpList*> the_list = nullptr;

}  // namespace

Op::Op(const About& description, bool from_output, int position)
    : nonlin_op{description.name,   description.doc, description.formula,       description.kinks,
                description.family, nullptr,         description.params.size(), {}},
      about(description),
      index(position) {
  for (const Param& param : about.params) {
    const bool required = std::isnan(param.default_value);
    params_.push_back({param.name, param.doc, param.kind, static_cast<int32_t>(required),
                       required ? 0 : param.default_value, param.choices.data(),
                       param.choices.size()});
  }
  params = params_.data();

  const std::vector<nonlin_argument> inputs = forward_inputs(about);
  const std::vector<nonlin_argument> result = {like_result(about, "y")};
  arguments_[NONLIN_FORWARD] = {inputs, result, {}};
  publish(NONLIN_FORWARD, 1);
  if (family == NONLIN_ROW) {
    add_double_backward(result, NONLIN_DOUBLE_BACKWARD_FROM_OUTPUT);
  } else {
    add_backward(inputs, inputs, NONLIN_BACKWARD);
    add_double_backward(inputs, NONLIN_DOUBLE_BACKWARD);
  }
  if (family == NONLIN_ROW || (family == NONLIN_POINTWISE && from_output)) {
    add_backward(result, inputs, NONLIN_BACKWARD_FROM_OUTPUT);
  }
}

// (grad, saved...) -> d_inputs...
void Op::add_backward(Operands saved, Operands inputs, nonlin_pass pass) {
  auto& [in, out, signature] = arguments_[pass];
  in.push_back(derived("", like_result(about, "grad"), false, 0));
  for (const nonlin_argument& operand : saved) in.push_back(derived("", operand, false, in.size()));
  for (const nonlin_argument& input : inputs) {
    out.push_back(derived("d_", input, inputs.size() > 1, 1 + out.size()));
  }
  publish(pass, 3);
}

// (grad_grads..., grad, saved...) -> d_grad, d_saved...
void Op::add_double_backward(Operands saved, nonlin_pass pass) {
  auto& [in, out, signature] = arguments_[pass];
  const size_t count = saved.size();
  for (const nonlin_argument& operand : saved) {
    in.push_back(derived("gg_", operand, true, count + 1 + in.size()));
  }
  if (count == 1) in[0].name = "grad_grad";
  in.push_back(derived("", like_result(about, "grad"), false, count));
  out.push_back(derived("d_", in.back(), true, count));
  for (const nonlin_argument& operand : saved) {
    out.push_back(derived("d_", operand, true, in.size()));
    in.push_back(derived("", operand, false, in.size()));
  }
  publish(pass, 2);
}

void Op::publish(nonlin_pass pass, int pointwise_max_order) {
  auto& [in, out, signature] = arguments_[pass];
  signature = {in.data(), in.size(), out.data(), out.size(),
               family == NONLIN_POINTWISE ? pointwise_max_order : 1};
  passes[pass] = &signature;
}

nonlin_argument Op::derived(const char* prefix, nonlin_argument operand, bool optional,
                            size_t like) {
  return {names_.emplace_back(std::string(prefix) + operand.name).c_str(), operand.role,
          static_cast<int32_t>(optional), static_cast<int32_t>(like)};
}

std::span<const Op> all_ops() { return made_once(the_list).all; }

}  // namespace nonlin

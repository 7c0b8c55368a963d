#include "core/op.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/error.h"

namespace nonlin {

namespace {

void check_about(const About& about) {
  const auto require = [&](bool holds, const char* rule) {
    if (!holds) fail(NONLIN_ERROR_VALUE, "cannot add the op ", about.name, ": ", rule);
  };
  const Signature forward = signature_of(about.tensors, NONLIN_FORWARD);
  const bool has_dim = std::ranges::count(about.params, NONLIN_PARAM_DIM, &Param::kind) > 0;
  const bool needs_dim = about.works_on_rows() || forward.per_channel != 0 ||
                         about.tensors.result.role == NONLIN_ROLE_HALF;
  require(about.params.size() <= kMaxParams, "it has too many parameters");
  require(about.tensors.count > 0 && forward.operand[0].role == NONLIN_ROLE_DATA &&
              forward.operand[0].dtype == NONLIN_DTYPE_DATA,
          "its first input must be its data");
  require(std::popcount(forward.per_channel) <= kMaxSums, "it has too many weights");
  require(has_dim || !needs_dim, "it needs a dim parameter");
  require(forward.per_row == 0 || about.works_on_rows(), "only a row op may have a tensor per row");
  require(forward.per_channel == 0 || !about.works_on_rows(), "a row op may not have a weight");
  require((forward.indices & ~(forward.per_row & forward.input_mask())) == 0,
          "an index must be an input per row");
  require(about.tensors.extra_count == 0 || !about.has_double_backward,
          "an op with extra results may not have a double backward pass");
}

}  // namespace

int max_order_of(nonlin_family family, nonlin_pass pass) {
  if (family != NONLIN_POINTWISE || pass == NONLIN_FORWARD || pass == NONLIN_BACKWARD_AND_VALUE)
    return 1;
  return pass == NONLIN_DOUBLE_BACKWARD ? 2 : 3;
}

PassSchema::PassSchema(const About& about, nonlin_pass pass)
    : nonlin_signature{}, signature(signature_of(about.tensors, pass)) {
  for (int i = 0; i < signature.operands; ++i) {
    const PassOperand& operand = signature.operand[i];
    names[i] = std::string(operand.prefix) + operand.name;
    arguments[i] = {names[i].c_str(), operand.role, operand.optional ? 1 : 0, operand.like};
    rules[i] = operand.dtype;
  }
  inputs = arguments;
  num_inputs = signature.inputs;
  outputs = arguments + signature.inputs;
  num_outputs = signature.operands - signature.inputs;
  max_order = max_order_of(about.family, pass);
  dtype_rules = rules;
}

Op::Op(std::unique_ptr<const OpDefinition> given) : nonlin_op{}, definition(std::move(given)) {
  const About& about = definition->about;
  check_about(about);
  name = about.name;
  doc = about.doc;
  formula = about.formula;
  kinks = about.kinks;
  family = about.family;
  defined = std::strchr(name, '#') != nullptr ? 1 : 0;
  for (const Param& param : about.params) {
    const bool required = std::isnan(param.default_value);
    params_.push_back({param.name, param.doc, param.kind, static_cast<int32_t>(required),
                       required ? 0 : param.default_value, param.choices.data(),
                       param.choices.size()});
  }
  params = params_.data();
  num_params = params_.size();

  const auto [first, second] = derivative_passes(about.family);
  for (const nonlin_pass pass : {NONLIN_FORWARD, first}) add_pass(pass);
  if (about.has_double_backward) add_pass(second);
  if (definition->has_backward_from_output) add_pass(NONLIN_BACKWARD_FROM_OUTPUT);
  if (!about.works_on_rows()) add_pass(NONLIN_BACKWARD_AND_VALUE);
}

void Op::add_pass(nonlin_pass pass) {
  schemas_[pass] = std::make_unique<PassSchema>(definition->about, pass);
  passes[pass] = schemas_[pass].get();
}

}  // namespace nonlin

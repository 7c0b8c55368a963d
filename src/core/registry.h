// The ops of this build, and the schemas that the C ABI shows of them.
#pragma once

#include <array>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "nonlin/nonlin.h"
#include "schema/about.h"

namespace nonlin {

class Op : public nonlin_op {
 public:
  Op(const About& description, bool from_output, int position);
  Op(const Op&) = delete;  // The schema points into the object.
  Op& operator=(const Op&) = delete;

  const About& about;
  const int index;  // In the list of ops, and so in each back end's table.

 private:
  struct Arguments {
    std::vector<nonlin_argument> inputs;
    std::vector<nonlin_argument> outputs;
    nonlin_signature signature;
  };

  using Operands = std::span<const nonlin_argument>;

  void add_backward(Operands saved, Operands inputs, nonlin_pass pass);
  void add_double_backward(Operands saved, nonlin_pass pass);
  void publish(nonlin_pass pass, int pointwise_max_order);
  nonlin_argument derived(const char* prefix, nonlin_argument operand, bool optional, size_t like);

  std::vector<nonlin_param> params_;
  std::array<Arguments, NONLIN_PASS_COUNT> arguments_;
  std::deque<std::string> names_;
};

std::span<const Op> all_ops();

}  // namespace nonlin

// Every elementwise op, pass, order and dtype against the oracle.
#include <algorithm>

#include "engine/suite.h"
#include "harness/expected.h"

namespace proof {
namespace {

using Values = std::vector<double>;

class Accuracy : public SubjectTest {
 protected:
  static Values sample(const Oracle& oracle, int64_t count) {
    Values inputs = edge_inputs(oracle);
    const Values more = random_inputs(oracle, thinned(count), 1);
    inputs.insert(inputs.end(), more.begin(), more.end());
    return inputs;
  }

  // `second` fills the op's other operand, where it has one.
  void check(const Variant& tested, Oracle& oracle, Values x, const Fill& second,
             const Fill& gradient, WeightKind weight = {}) {
    if (has_role(tested.op, NONLIN_ROLE_HALF)) {
      const Values up = second(dtype, {std::ssize(x)}).values();
      x.insert(x.begin(), up.begin(), up.end());
    }
    const auto inputs = forward_inputs(tested, Tensor::of(dtype, x), second, weight);
    for (const Pass pass : passes_of(tested)) {
      EXPECT_NONE(errors_of(call_at(tested, pass, inputs, gradient), oracle));
    }
  }
};

TEST_P(Accuracy, HoldsOnAll16BitInputsOrADenseSample) {
  Oracle oracle = variant.oracle(dtype);
  const bool all = is_16_bit(dtype) && thinning() == 1;
  check(variant, oracle, all ? all_inputs(dtype) : sample(oracle, 6000), moderate(random),
        constant(1));
}

TEST_P(Accuracy, HoldsWithOtherGradients) {
  Oracle oracle = variant.oracle(dtype);
  check(variant, oracle, sample(oracle, 400), moderate(random), moderate(random), {.wide = true});
}

TEST_P(Accuracy, FlatRegionsBlockNonFiniteGradientsAndOthersFollowIeee) {
  Oracle oracle = variant.oracle(dtype);
  for (const double gradient : {kInf, -kInf, kNan, 0.0}) {
    check(variant, oracle, edge_inputs(oracle), moderate(random), constant(gradient));
  }
}

// An op that has no real parameter is covered by the tests above.
class OtherParameters : public Accuracy {};

TEST_P(OtherParameters, AtMostDoubleTheBounds) {
  const std::vector<Variant> others = other_variants(variant);
  ASSERT_FALSE(others.empty()) << "give the definition some settings to test";
  for (const Variant& other : others) {
    Oracle oracle = other.oracle(dtype);
    check(other, oracle, sample(oracle, 600), moderate(random), constant(1));
  }
}

class SecondOperand : public Accuracy {};

TEST_P(SecondOperand, MayBeSpecialOrSitOnAKink) {
  Oracle oracle = variant.oracle(dtype);
  const Values x = {-3, -1, -0.5, 0.5, 1, 3};
  Values seconds = {kNan, kInf, -kInf, 1, -1, 0.5, 3, -3, 1.0002};
  for (const auto& [name, value] : oracle.params().values) {
    if (value != 0) seconds.insert(seconds.end(), {value, -value});
  }
  for (const double second : seconds) check(variant, oracle, x, constant(second), constant(1));
}

bool has_second_operand(const nonlin_op* op) {
  return op->family == NONLIN_WEIGHTED || op->family == NONLIN_GATED;
}
bool has_real_parameter(const nonlin_op* op) {
  return std::ranges::count(params_of(op), NONLIN_PARAM_REAL, &nonlin_param::kind) > 0;
}

NONLIN_TEST_SUBJECTS(Accuracy, is_elementwise);
NONLIN_TEST_SUBJECTS(OtherParameters, has_real_parameter);
NONLIN_TEST_SUBJECTS(SecondOperand, has_second_operand);

TEST(Schema, EveryOpHasADefinitionInTheOracle) {
  ASSERT_FALSE(all_ops().empty());
  for (const nonlin_op* op : all_ops()) EXPECT_NO_THROW(definition_of(op->name));
}

}  // namespace
}  // namespace proof

// A weighted gate is its gated op, times the weight.
#include <string_view>

#include "engine/suite.h"
#include "harness/layout.h"

namespace proof {
namespace {

constexpr std::string_view kPrefix = "weighted_";

const nonlin_op* gated_op_of(const nonlin_op* op) {
  const bool weighted = std::string_view(op->name).starts_with(kPrefix);
  return weighted ? nonlin_find_op(op->name + kPrefix.size()) : nullptr;
}

class WeightedGates : public SubjectTest {};

TEST_P(WeightedGates, AWeightOfOneChangesNoBit) {
  std::vector<Variant> variants = other_variants(variant);
  variants.push_back(variant);
  for (const Variant& weighted : variants) {
    const Variant gated = {gated_op_of(weighted.op),
                           {weighted.values.begin() + 1, weighted.values.end()}};
    const Oracle oracle = weighted.oracle(dtype);
    const Fill fill = drawn_from(edge_inputs(oracle), random);
    const Call plain = filled_call(gated, {}, dtype, {9, 130}, fill);
    std::vector<Tensor> inputs = plain.inputs;
    inputs.push_back(Tensor::full(compute_type(dtype), {9}, 1));
    const Call call = Call::of(weighted, {}, inputs);
    run(plain);
    run(call);
    ASSERT_NONE(differences(call, plain, Sums::kCompare));
  }
}

bool is_weighted_gate(const nonlin_op* op) { return gated_op_of(op) != nullptr; }
NONLIN_TEST_SUBJECTS(WeightedGates, is_weighted_gate);

}  // namespace
}  // namespace proof

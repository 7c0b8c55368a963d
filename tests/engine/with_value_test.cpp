// backward_and_value gives the very bits of the backward and the forward pass.
#include "engine/suite.h"
#include "harness/layout.h"

namespace proof {
namespace {

constexpr Pass kWithValue = {NONLIN_BACKWARD_AND_VALUE};

class WithValue : public SubjectTest {
 protected:
  // A copy of the call, with the results of the two passes.
  static Call run_apart(const Call& call) {
    Call apart = call.copy();
    const auto [backward, forward] = apart.backward_and_forward();
    run(backward);
    run(forward);
    return apart;
  }
};

TEST_P(WithValue, HasTheBitsOfBothPasses) {
  std::vector<Variant> variants = other_variants(variant);
  variants.push_back(variant);
  const Fill fill = varied();
  for (const Variant& tested : variants) {
    for (const Shape& shape : {Shape{5, 67}, Shape{2, 4500}}) {
      const WeightKind kind = {random.below(2) == 0, random.below(2) == 0};
      const Call call = filled_call(tested, kWithValue, dtype, shape, fill, kind);
      const Call reference = run_apart(call);
      run(call);
      ASSERT_NONE(differences(call, reference, Sums::kCompare));
    }
  }
}

// As a gated layer calls it, whose one projection takes both gradients.
TEST_P(WithValue, MayPackItsGradientsAndOverwriteGrad) {
  constexpr int64_t kRows = 7;
  constexpr int64_t kColumns = 200;
  Call call = filled_call(variant, kWithValue, dtype, {kRows, kColumns}, varied());
  const Call reference = run_apart(call);
  const Tensor packed = Tensor::dense(dtype, {kRows, 2 * kColumns});
  for (size_t half = 0; half < 2 && half + 1 < call.outputs.size(); ++half) {
    if (call.output_arguments()[half].role != NONLIN_ROLE_DATA) continue;
    call.outputs[half] = packed;
    call.outputs[half].shape = {kRows, kColumns};
    call.outputs[half].offset += static_cast<int64_t>(half) * kColumns;
  }
  call.outputs.back() = call.inputs[0];
  run(call);
  ASSERT_NONE(differences(call, reference, Sums::kIgnore));
}

NONLIN_TEST_SUBJECTS(WithValue, is_elementwise);

}  // namespace
}  // namespace proof

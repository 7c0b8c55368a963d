// The 16-bit lookup tables never change a result. A table is filled once large calls have added
// up, so these tests need a process in which none has run.
#include <cmath>
#include <future>

#include "engine/suite.h"
#include "harness/layout.h"

namespace proof {
namespace {

constexpr int64_t kSmall = 2048;  // Too small to count towards a table.

class Tables : public SubjectTest {};

// Runs a call on tensors of shape [rows, kSmall] one row at a time.
void run_by_rows(const Call& call) {
  for (int64_t row = 0; row < call.data().shape[0]; ++row) {
    Call part = call;
    for (auto* tensors : {&part.inputs, &part.outputs}) {
      for (Tensor& tensor : *tensors) {
        if (tensor.shape.size() != 2) continue;
        tensor.shape[0] = 1;
        tensor.offset = row * tensor.strides[0];
      }
    }
    run(part);
  }
}

TEST_P(Tables, GiveTheBitsOfTheFormulaOnEveryInput) {
  const Tensor x = Tensor::of(dtype, {(1 << 16) / kSmall, kSmall}, all_inputs(dtype));
  const Variant across = along(-1);
  const Call forward = Call::of(across, {}, forward_inputs(across, x, moderate(random)));
  run_by_rows(forward);
  std::vector<Call> references = {forward};
  for (const Pass pass : passes_of(variant)) {
    if (pass.kind == NONLIN_FORWARD) continue;
    // Every bit pattern serves as an output too, and so no large forward call is needed.
    Call call = call_at(across, {pass.is_double() ? NONLIN_DOUBLE_BACKWARD : NONLIN_BACKWARD},
                        forward.inputs, moderate(random));
    call = Call::of(across, pass, call.inputs);
    run_by_rows(call);
    references.push_back(call);
  }
  for (const Call& reference : references) {
    for (int turn = 0; turn < 4; ++turn) {
      const Call call = Call::of(across, reference.pass, reference.inputs);
      run(call);
      ASSERT_NONE(differences(call, reference, Sums::kIgnore)) << "in large call " << turn;
    }
  }
}

std::vector<Subject> subjects_with_tables() {
  std::vector<Subject> all = subjects(is_elementwise);
  std::erase_if(all, [](const Subject& subject) { return !is_16_bit(subject.dtype); });
  return all;
}

INSTANTIATE_TEST_SUITE_P(, Tables, testing::ValuesIn(subjects_with_tables()), test_name);

// Terms that cancel make a sum show the order in which they were added. The first call is too small
// to fill a table. Plain tests run before those with parameters, which fill it too.
TEST(TableCache, DoesNotChangeTheOrderOfASum) {
  const nonlin_op* op = nonlin_find_op("weighted_swiglu");
  if (op == nullptr) GTEST_SKIP() << "it is not built";
  constexpr int64_t kHalf = 50'000;
  Random random(1);
  const Variant variant = default_variant(op);
  const Shape shape = {1, 2 * kHalf};
  const auto twice = [&](double sign, double binades) {
    std::vector<double> values(2 * kHalf);
    for (int64_t i = 0; i < kHalf; ++i) {
      values[i] = std::exp2(random.uniform(-binades, binades));
      values[kHalf + i] = sign * values[i];
    }
    return Tensor::of(Dtype::kBfloat16, shape, values);
  };
  const Call first =
      Call::of(variant, {NONLIN_BACKWARD},
               {twice(-1, 40), twice(1, 2), twice(1, 2), Tensor::full(Dtype::kFloat32, {1}, 1)});
  run(first);
  for (int turn = 0; turn < 2; ++turn) {
    const Call call = Call::of(variant, first.pass, first.inputs);
    run(call);
    EXPECT_NONE(differences(call, first, Sums::kCompare));
  }
}

// Callers race to fill the same tables, and to push each other's out of the cache.
TEST(TableCache, KeepsParametersApartUnderConcurrentCallers) {
  const Variant elu = default_variant(nonlin_find_op("elu"));
  const auto caller = [&](uint64_t seed) {
    Random random(seed);
    std::string problems;
    for (int64_t turn = 0; turn < thinned(100) && problems.empty(); ++turn) {
      const Variant variant = elu.with({{"alpha", 2 + static_cast<double>(turn % 80) / 8}});
      const Call small = filled_call(variant, {}, Dtype::kBfloat16, {1, kSmall}, moderate(random));
      const Call large = repeated(small, 130);
      run(small);
      run(large);
      problems = differences(large, small, Sums::kCompare);
    }
    return problems;
  };
  std::array callers = {std::async(std::launch::async, caller, 1),
                        std::async(std::launch::async, caller, 2),
                        std::async(std::launch::async, caller, 3)};
  for (auto& result : callers) EXPECT_NONE(result.get());
}

}  // namespace
}  // namespace proof

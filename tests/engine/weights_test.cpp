// Weights, and the sums that are their gradients.
#include <algorithm>

#include "engine/suite.h"
#include "harness/expected.h"
#include "harness/layout.h"

namespace proof {
namespace {

class Weights : public SubjectTest {
 protected:
  // The passes that give the weights' gradients.
  static constexpr std::array<Pass, 3> kSummingPasses = {
      {{NONLIN_BACKWARD}, {NONLIN_DOUBLE_BACKWARD}, {NONLIN_BACKWARD_AND_VALUE}}};

  [[nodiscard]] std::vector<WeightKind> kinds() const {
    std::vector<WeightKind> all = {{false, false}, {true, false}, {false, true}, {true, true}};
    if (variant.op->passes[NONLIN_FORWARD]->num_inputs > 2)
      all.insert(all.end(), {{false, false, true}, {true, true, true}});
    return all;
  }

  Oracle oracle = variant.oracle(dtype);
  // Few values, so that x often meets a threshold.
  const Fill fill = drawn_from(moderate(random)(Dtype::kFloat64, {24}).values(), random);
};

TEST_P(Weights, MayBeSharedOrPerChannelAlongAnyDim) {
  for (const Shape& shape : {Shape{37}, Shape{9, 21}, Shape{3, 5, 18}, Shape{2, 3, 4, 5}}) {
    const auto rank = static_cast<int>(shape.size());
    for (int dim = -rank; dim < rank; ++dim) {
      for (const WeightKind kind : kinds()) {
        for (const Pass pass : passes_of(variant)) {
          ASSERT_NONE(errors_of(filled_call(along(dim), pass, dtype, shape, fill, kind), oracle));
        }
      }
    }
  }
}

// Channels that fill a tile, share one, or span several, with ragged edges.
TEST_P(Weights, GradientHoldsHoweverTheChannelsAreTiled) {
  for (const Shape& shape : {Shape{1, 2, 4201}, Shape{2, 37, 45}, Shape{2, 4201}}) {
    for (const Layout layout : {Layout::kOffset, Layout::kTransposed}) {
      const Call dense = filled_call(along(1), {NONLIN_BACKWARD}, dtype, shape, fill,
                                     {.mixed = layout == Layout::kOffset});
      ASSERT_NONE(errors_of(laid_out(dense, layout, Layout::kOffset, random), oracle));
    }
  }
}

TEST_P(Weights, MayHaveRankZero) {
  for (const Pass pass : passes_of(variant)) {
    auto inputs = forward_inputs(variant, fill(dtype, {4, 9}), fill);
    *std::ranges::find_if(inputs, [](const Tensor& input) { return input.shape.size() == 1; }) =
        fill(dtype, {});
    ASSERT_NONE(errors_of(call_at(variant, pass, inputs, fill), oracle));
  }
}

TEST_P(Weights, GradientIsScaledAndAccumulated) {
  for (const Pass pass : kSummingPasses) {
    for (const WeightKind kind : kinds()) {
      for (const Shape& shape : {Shape{5, 7, 6}, Shape{0, 7, 6}}) {
        for (const bool accumulate : {false, true}) {
          Call call = filled_call(along(1), pass, dtype, shape, fill, kind);
          // Unless it accumulates, the old value is not even read.
          for (Tensor& output : call.outputs)
            output = (accumulate ? fill : constant(kNan))(output.dtype, output.shape);
          call.scale = -0.375;
          call.accumulate = accumulate;
          ASSERT_NONE(errors_of(call, oracle));
        }
      }
    }
  }
}

// Each chunk of a long call must still read the old weight.
TEST_P(Weights, GradientMayOverwriteTheWeight) {
  for (const Shape& shape : {Shape{3, 5, 1100}, Shape{5, 2500}}) {
    Call call = filled_call(along(1), {NONLIN_BACKWARD}, dtype, shape, fill);
    call.outputs.assign(call.inputs.begin() + 1, call.inputs.end());
    call.outputs[0] = call.inputs[0];
    call.accumulate = true;
    call.scale = -0.0625;
    ASSERT_NONE(errors_of(call, oracle));
  }
}

// Terms of one sign, which a plain running sum would round away. Rows repeat, so the true sum is
// that of one row, scaled by their count.
TEST_P(Weights, LongSumsStayWithinTheBound) {
  constexpr int64_t kLength = 24;
  const int64_t rows = thinned(50000);
  for (const bool shared : {true, false}) {
    for (const Layout layout : {Layout::kOffset, Layout::kTransposed}) {
      const auto inputs =
          forward_inputs(along(1), fill(dtype, {1, kLength}), fill, {shared, true, !shared});
      Call row = call_at(along(1), {NONLIN_BACKWARD}, inputs, constant(0.1));
      row.scale = static_cast<double>(rows);
      const Expected expected = expected_outputs(row, oracle).back();

      const Call call = laid_out(repeated(row, rows), layout, layout, random);
      run(call);
      const Tensor& sums = call.outputs.back();
      for (int64_t i = 0; i < sums.size(); ++i) {
        ASSERT_LE(ulp_error(sums.values()[i], expected.elements[i], sums.dtype), expected.bound)
            << call.describe() << "channel " << i;
      }
    }
  }
}

TEST_P(Weights, ANonFiniteTermReachesOnlyItsOwnChannel) {
  for (const double poison : {kNan, kInf, -kInf}) {
    for (const int dim : {0, 1}) {
      const Call call = filled_call(along(dim), {NONLIN_BACKWARD}, dtype, {11, 13}, fill);
      std::vector<double> grad = call.inputs[0].values();
      for (size_t i = 0; i < grad.size(); i += 47) grad[i] = poison;
      call.inputs[0].set_values(grad);
      ASSERT_NONE(errors_of(call, oracle));
    }
  }
}

// A shared weight's gradient, alone, still reads the other weights channel by channel.
TEST_P(Weights, AnyGradientMayBeTheOnlyResult) {
  for (const WeightKind kind : kinds()) {
    for (const Pass pass : kSummingPasses) {
      const Call full = filled_call(along(1), pass, dtype, {3, 5, 70}, fill, kind);
      for (size_t k = 0; k < full.outputs.size(); ++k) {
        Call call = full;
        call.outputs.assign(full.outputs.size(), {});
        call.outputs[k] = full.outputs[k];
        ASSERT_NONE(errors_of(call, oracle));
      }
    }
  }
}

bool has_weight(const nonlin_op* op) { return has_role(op, NONLIN_ROLE_WEIGHT); }
NONLIN_TEST_SUBJECTS(Weights, has_weight);

}  // namespace
}  // namespace proof

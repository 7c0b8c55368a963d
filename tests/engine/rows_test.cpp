// Ops that work along a dimension: the softmax family, and those that halve it.
#include "engine/suite.h"
#include "harness/expected.h"
#include "harness/layout.h"

namespace proof {
namespace {

class AlongDim : public SubjectTest {
 protected:
  Oracle oracle = variant.oracle(dtype);
};

TEST_P(AlongDim, AnyDimMayBeChosen) {
  for (int dim = -3; dim < 3; ++dim) {
    for (const Pass pass : passes_of(variant)) {
      const Call call = filled_call(along(dim), pass, dtype, {3, 5, 18}, moderate(random));
      ASSERT_NONE(errors_of(call, oracle));
    }
  }
}

bool needs_dim(const nonlin_op* op) {
  return op->family == NONLIN_ROW || has_role(op, NONLIN_ROLE_HALF);
}
NONLIN_TEST_SUBJECTS(AlongDim, needs_dim);

class Rows : public AlongDim {
 protected:
  std::vector<double> spread(int64_t length, double centre, double reach) {
    std::vector<double> row(length);
    for (double& x : row) x = centre + random.uniform(-reach, reach);
    return row;
  }

  std::string errors_at(const std::vector<double>& row, Pass pass = {}) {
    return errors_of(call_at(variant, pass, {Tensor::of(dtype, row)}, moderate(random)), oracle);
  }
};

TEST_P(Rows, HoldAtEveryShortLength) {
  for (int64_t length = 1; length <= 70; ++length) {
    for (const Pass pass : passes_of(variant)) ASSERT_NONE(errors_at(spread(length, 0, 6), pass));
  }
}

TEST_P(Rows, HoldWhenLong) {
  const std::vector<double> row = spread(thinned(40000), 0, 3);
  for (const Pass pass : passes_of(variant)) ASSERT_NONE(errors_at(row, pass));
}

// Few distinct values make the rounding errors of a sum add up rather than cancel.
TEST_P(Rows, HoldWithMillionsOfEntries) {
  const Fill few = drawn_from({-60, -2.3, 0.1, 0.7}, random);
  ASSERT_NONE(errors_of(filled_call(variant, {}, dtype, {thinned(2'100'001)}, few), oracle));
}

// These shapes are cut into several chunks, along and across the lanes.
TEST_P(Rows, HoldWhenLongInAnyLayoutAndInPlace) {
  const Fill few = drawn_from(spread(9, 0, 5), random);
  size_t turn = 0;
  for (const auto& [shape, dim] : {std::pair<Shape, int>{{2, 17001}, 1}, {{1100, 19}, 0}}) {
    for (const Pass pass : passes_of(variant)) {
      const Call dense = filled_call(along(dim), pass, dtype, shape, few);
      const Layout layout = kLayouts[turn++ % kLayouts.size()];
      const Call moved = laid_out(dense, layout, kLayouts[random.below(kLayouts.size())], random);
      ASSERT_NONE(errors_of(moved, oracle));
      ASSERT_NONE(stray_writes(moved));
      Call in_place = dense.copy();
      in_place.outputs[0] = in_place.inputs.back();
      ASSERT_NONE(errors_of(in_place, oracle));
    }
  }
}

TEST_P(Rows, KeepTheirTailsAtAnyOffset) {
  const double max = format(dtype).max;
  for (const double centre : {0.0, 0.3, -1000.0, 30000.0}) {
    for (const double reach : {1e-3, 20.0, 60.0, 400.0}) {
      ASSERT_NONE(errors_at(spread(100, centre, reach)));
      ASSERT_NONE(errors_at(spread(3, centre, reach)));
    }
  }
  ASSERT_NONE(errors_at({max, -max, 0, max}));
  ASSERT_NONE(errors_at({-max, -max}));
}

TEST_P(Rows, TreatSpecialValuesAsTheContractSays) {
  for (const double special : {kNan, kInf, -kInf}) {
    for (const int64_t length : {1, 5, 67}) {
      ASSERT_NONE(errors_at(std::vector<double>(length, special)));
      for (const int64_t place : {int64_t{0}, length / 2, length - 1}) {
        std::vector<double> row = spread(length, 0, 4);
        row[place] = special;
        ASSERT_NONE(errors_at(row));
      }
    }
  }
}

bool is_row(const nonlin_op* op) { return op->family == NONLIN_ROW; }
NONLIN_TEST_SUBJECTS(Rows, is_row);

}  // namespace
}  // namespace proof

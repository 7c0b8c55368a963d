// The engine's verdict on overlap against one that lists every element.
#include <algorithm>
#include <set>

#include "engine/suite.h"
#include "harness/layout.h"

namespace proof {
namespace {

constexpr int64_t kElements = 400;  // Room for any view below.

Tensor random_view(const Tensor& storage, const Shape& shape, Random& random) {
  Tensor view = storage;
  view.shape = shape;
  view.strides.resize(shape.size());
  for (int64_t& stride : view.strides) stride = random.below(29) - 14;
  view.offset = kElements / 2 + random.below(41) - 20;
  return view;
}

bool must_be_refused(const Tensor& input, const Tensor& output) {
  const std::vector<int64_t> reads = input.places();
  const std::vector<int64_t> writes = output.places();
  const std::set<int64_t> written(writes.begin(), writes.end());
  if (written.size() < writes.size()) return true;
  return reads != writes && std::ranges::any_of(reads, [&](auto p) { return written.contains(p); });
}

TEST(Overlap, IsRefusedExactlyWhereElementsAreShared) {
  const std::vector<const nonlin_op*> ops = all_ops();
  const Variant variant =
      default_variant(*std::ranges::find(ops, NONLIN_POINTWISE, &nonlin_op::family));
  Random random(1);
  const int64_t trials = thinned(20000);
  int64_t refused = 0;
  for (int64_t trial = 0; trial < trials; ++trial) {
    const Tensor storage = Tensor::dense(kDtypes[trial % kDtypes.size()], {kElements});
    Shape shape(1 + random.below(3));
    for (int64_t& length : shape) length = 1 + random.below(4);
    const Tensor x = random_view(storage, shape, random);
    Tensor y = random_view(storage, shape, random);
    // Chance alone would seldom give shifted, interleaved or identical views.
    if (trial % 3 == 0) y.strides = x.strides;
    if (trial % 5 == 0) y.offset = x.offset;
    x.set_values(moderate(random)(x.dtype, shape).values());

    const Call call{variant, {}, {x}, {y}};
    const Call reference = call.copy();
    const Buffer before = *storage.buffer;
    const Outcome outcome = try_run(call);
    ASSERT_EQ(outcome.status, must_be_refused(x, y) ? NONLIN_ERROR_VALUE : NONLIN_OK)
        << call.describe() << "offsets " << x.offset << ", " << y.offset << ": " << outcome.message;
    if (outcome.status == NONLIN_OK) {
      run(reference);
      ASSERT_NONE(differences(call, reference, Sums::kCompare));
    } else {
      ++refused;
      ASSERT_TRUE(*storage.buffer == before) << call.describe();
    }
  }
  EXPECT_GT(refused, trials / 5);
  EXPECT_LT(refused, trials * 4 / 5);
}

}  // namespace
}  // namespace proof

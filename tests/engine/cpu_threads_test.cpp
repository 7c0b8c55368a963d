// Threads, a host's pool and concurrent callers.
#include <algorithm>
#include <cmath>
#include <future>

#include "engine/suite.h"
#include "harness/layout.h"

namespace proof {
namespace {

// A host's pool that cuts the range at random, and runs the pieces in any order on two threads.
struct ShuffledPool {
  static void parallel_for(void* pool, int64_t count, nonlin_range_fn body, void* arg) {
    auto& self = *static_cast<ShuffledPool*>(pool);
    std::vector<std::pair<int64_t, int64_t>> pieces;
    for (int64_t begin = 0; begin < count; begin = pieces.back().second) {
      pieces.emplace_back(begin, std::min(count, begin + 1 + self.random.below(count / 4 + 1)));
    }
    std::shuffle(pieces.begin(), pieces.end(), self.random);
    self.pieces_run += pieces.size();
    const auto work = [&](size_t first) {
      for (size_t i = first; i < pieces.size(); i += 2)
        body(arg, pieces[i].first, pieces[i].second);
    };
    auto helper = std::async(std::launch::async, work, 1);
    work(0);
    helper.get();
  }

  Random random{1};
  size_t pieces_run = 0;
};

Call on_threads(const Call& call, int threads) {
  Call result = Call::of(call.variant, call.pass, call.inputs);
  result.num_threads = threads;
  return result;
}

class Threads : public SubjectTest {};

TEST_P(Threads, AnyCountAndAnyPoolGiveTheSameBits) {
  const std::array<Shape, 3> shapes = {{{2, 270001}, {11, 7, 7001}, {20001, 27}}};
  ShuffledPool pool;
  size_t turn = 0;
  for (const Pass pass : passes_of(variant)) {
    if (pass.order > 1) continue;
    // A sum is split in a way that depends on the shape.
    const size_t turns = is_elementwise(variant.op) && !variant.has_dim() ? 1 : shapes.size();
    for (const size_t end = turn + turns; turn < end; ++turn) {
      Call reference = filled_call(variant, pass, dtype, shapes[turn % shapes.size()], varied(),
                                   {.shared = turn % 4 == 0});
      if (turn % 2 == 1) {
        reference.inputs[0] = laid_out(reference.inputs[0], Layout::kTransposed, random);
      }
      reference.num_threads = 1;
      run(reference);
      for (const int threads : {2, 7}) {
        const Call call = on_threads(reference, threads);
        run(call);
        ASSERT_NONE(differences(call, reference, Sums::kCompare)) << threads << " threads";
      }
      Call call = on_threads(reference, 4);
      call.edit = [&](nonlin_call& raw, std::span<DLTensor> /*tensors*/) {
        raw.parallel_for = ShuffledPool::parallel_for;
        raw.pool = &pool;
      };
      run(call);
      ASSERT_NONE(differences(call, reference, Sums::kCompare)) << "on a host's pool";
    }
  }
  EXPECT_GT(pool.pieces_run, 1U) << "the calls were too small to be split";
}

TEST_P(Threads, CallersMayRunConcurrently) {
  const Call reference = repeated(row_call(passes_of(variant)[1], 1000, varied()), 400);
  run(reference);
  const auto caller = [&] {
    std::string problems;
    for (int turn = 0; turn < 3; ++turn) {
      const Call call = on_threads(reference, 1 + turn);
      run(call);
      problems += differences(call, reference, Sums::kCompare);
    }
    return problems;
  };
  std::array callers = {std::async(std::launch::async, caller),
                        std::async(std::launch::async, caller)};
  EXPECT_NONE(caller());
  for (auto& result : callers) EXPECT_NONE(result.get());
}

// Alone, each is too short to be worth waking a thread for.
TEST_P(Threads, ShortCallsInABurstGiveTheSameBits) {
  for (const int64_t rows : {25, 80}) {
    Call reference = repeated(row_call(passes_of(variant)[1], 1000, varied()), rows);
    reference.num_threads = 1;
    run(reference);
    Call call = on_threads(reference, 2);
    call.edit = [](nonlin_call& raw, std::span<DLTensor> /*tensors*/) {
      for (int turn = 0; turn < 20; ++turn) ASSERT_EQ(nonlin_run(&raw), NONLIN_OK);
    };
    run(call);
    ASSERT_NONE(differences(call, reference, Sums::kCompare));
  }
}

NONLIN_TEST_SUBJECTS(Threads, is_first_of_family);

TEST(ThreadCount, CanBeSetAndRestored) {
  const int32_t initial = nonlin_num_threads();
  EXPECT_GE(initial, 1);
  EXPECT_EQ(nonlin_set_num_threads(initial + 3), NONLIN_OK);
  EXPECT_EQ(nonlin_set_num_threads(-1), NONLIN_ERROR_VALUE);
  EXPECT_EQ(nonlin_num_threads(), initial + 3);
  EXPECT_EQ(nonlin_set_num_threads(0), NONLIN_OK);
  EXPECT_EQ(nonlin_num_threads(), initial);
}

TEST(LastError, BelongsToItsThread) {
  ASSERT_NE(nonlin_set_isa("mine"), NONLIN_OK);
  std::async(std::launch::async, [] { EXPECT_NE(nonlin_set_isa("theirs"), NONLIN_OK); }).get();
  EXPECT_NE(std::string(nonlin_last_error()).find("mine"), std::string::npos);
}

// A streamed output is aligned first, which must not move a term to another running total. These
// terms cancel, so a shared weight's gradient is all rounding error, and shows their order.
TEST(Size, AStreamedCallsSumsDoNotDependOnAlignment) {
  constexpr int64_t kLength = 4202;
  Random random{1};
  std::vector<double> grad(kLength);
  for (int64_t i = 0; i < kLength / 2; ++i) {
    grad[i] = std::exp2(random.uniform(-30, 30));
    grad[kLength - 1 - i] = -grad[i];
  }
  for (const bool shared : {true, false}) {
    const Call row = filled_call(default_variant(nonlin_find_op("prelu")), {NONLIN_BACKWARD},
                                 Dtype::kFloat32, {1, kLength}, constant(-1), {shared});
    row.inputs[0].set_values(grad);
    Call reference = repeated(row, 1000);
    reference.outputs[0] = {};  // Nothing is streamed.
    run(reference);
    const Call call = laid_out(repeated(row, 1000), Layout::kOffset, Layout::kOffset, random);
    run(call);
    ASSERT_NONE(differences(call, reference, Sums::kCompare));
  }
}

// Broadcast inputs and a skipped d_x need no memory.
TEST(Size, MayPassTwoToThe32) {
  constexpr int64_t kLength = 4096;
  const int64_t rows = thinned((int64_t{1} << 32) / kLength + 1000);
  Tensor x = Tensor::full(Dtype::kFloat32, {1, kLength}, -1);
  x.shape[0] = rows;
  x.strides[0] = 0;
  const Tensor weight = Tensor::full(Dtype::kFloat32, {1}, 0.25);
  const Tensor sum = weight.copy();
  run({default_variant(nonlin_find_op("prelu")), {NONLIN_BACKWARD}, {x, x, weight}, {{}, sum}});
  EXPECT_EQ(sum.values()[0], static_cast<double>(rows * kLength));
}

}  // namespace
}  // namespace proof

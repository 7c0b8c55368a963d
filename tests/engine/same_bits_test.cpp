// An element's result depends on its own inputs alone, and nothing else is written.
#include <algorithm>

#include "engine/suite.h"
#include "harness/expected.h"
#include "harness/layout.h"

namespace proof {
namespace {

class SameBits : public SubjectTest {
 protected:
  // Runs `call`, which holds the numbers of a reference that has run. Sums, whose bits may depend
  // on the layout, answer to the oracle.
  std::string against(const Call& call, const Call& reference) {
    std::string problems;
    const size_t last = call.outputs.size() - (call.pass.kind == NONLIN_BACKWARD_AND_VALUE ? 2 : 1);
    if (is_sum(call, last)) {
      problems = errors_of(call, oracle);
    } else {
      run(call);
    }
    return problems + differences(call, reference, Sums::kIgnore) + stray_writes(call);
  }

  Layout any_layout() { return kLayouts[random.below(kLayouts.size())]; }

  Oracle oracle = variant.oracle(dtype);
  const Fill fill = varied();
  const std::vector<Pass> passes = passes_of(variant);
};

TEST_P(SameBits, InEveryLayout) {
  for (const Pass pass : passes) {
    for (const Shape& shape : {Shape{3, 67}, Shape{41, 3}, Shape{2, 5, 3, 7}}) {
      const Call reference = filled_call(variant, pass, dtype, shape, fill);
      const Call blank = reference.copy();
      run(reference);
      for (const Layout layout : kLayouts) {
        ASSERT_NONE(against(laid_out(blank, layout, layout, random), reference));
        ASSERT_NONE(against(laid_out(blank, layout, any_layout(), random), reference));
      }
    }
  }
}

TEST_P(SameBits, InLayoutsThatSpanSeveralTiles) {
  for (const Shape& shape : {Shape{70, 131}, Shape{2, 4500}, Shape{2100, 3}}) {
    const Pass pass = passes[random.below(std::ssize(passes))];
    const Call reference = filled_call(variant, pass, dtype, shape, fill);
    const Call transposed = laid_out(reference, Layout::kTransposed, Layout::kOffset, random);
    const Call shuffled = laid_out(reference, Layout::kRandom, Layout::kRandom, random);
    run(reference);
    ASSERT_NONE(against(transposed, reference));
    ASSERT_NONE(against(shuffled, reference));
  }
}

TEST_P(SameBits, WithBroadcastInputs) {
  for (const Pass pass : passes) {
    for (int turn = 0; turn < 4; ++turn) {
      const Call dense = filled_call(variant, pass, dtype, {3, 4, 19}, fill);
      Call call = laid_out(dense, Layout::kOffset, any_layout(), random);
      for (Tensor& input : call.inputs) {
        for (int64_t& stride : input.strides) stride *= turn == 0 ? 0 : random.below(2);
      }
      const Call reference = call.copy();
      run(reference);
      ASSERT_NONE(against(call, reference));
    }
  }
}

TEST_P(SameBits, AtEveryRank) {
  // A weight needs no axis, but a row or a half does.
  const bool needs_axis = variant.has_dim() && variant.op->family != NONLIN_WEIGHTED;
  for (size_t rank = needs_axis ? 1 : 0; rank <= NONLIN_MAX_RANK; ++rank) {
    Shape shape(rank, 1);
    for (size_t i = 0; i < std::min<size_t>(rank, 6); ++i) {
      shape[random.below(std::ssize(shape))] = 2 + random.below(2);
    }
    const Call reference = filled_call(variant, passes[rank % passes.size()], dtype, shape, fill);
    const Call call = laid_out(reference, Layout::kRandom, Layout::kRandom, random);
    ASSERT_NONE(errors_of(reference, oracle));
    ASSERT_NONE(against(call, reference));
  }
}

TEST_P(SameBits, WithNullStridesAndParametersLeftToTheirDefaults) {
  for (const Pass pass : passes) {
    const Call reference = filled_call(variant, pass, dtype, {3, 4, 5}, fill);
    Call call = reference.copy();
    call.edit = [](nonlin_call& raw, std::span<DLTensor> tensors) {
      for (DLTensor& tensor : tensors) tensor.strides = nullptr;
      for (; raw.num_params > 0; --raw.num_params) {
        const nonlin_param& last = raw.op->params[raw.num_params - 1];
        if (last.required != 0 || raw.params[raw.num_params - 1] != last.default_value) break;
      }
    };
    run(reference);
    run(call);
    ASSERT_NONE(differences(call, reference, Sums::kCompare));
  }
}

TEST_P(SameBits, InPlaceOverAnyInput) {
  for (const Pass pass : passes) {
    const Call reference = filled_call(variant, pass, dtype, {5, 262}, fill);
    const Call blank = reference.copy();
    run(reference);
    for (size_t out = 0; out < blank.outputs.size(); ++out) {
      for (size_t in = 0; in < blank.inputs.size(); ++in) {
        if (blank.inputs[in].shape != blank.outputs[out].shape) continue;
        for (const Layout layout : {Layout::kOffset, Layout::kRandom}) {
          Call call = laid_out(blank, layout, layout, random);
          call.outputs[out] = call.inputs[in];
          ASSERT_NONE(against(call, reference)) << "output " << out << " over input " << in;
        }
      }
    }
  }
}

TEST_P(SameBits, WhenResultsAreSkipped) {
  for (const Pass pass : passes) {
    const Call reference = filled_call(variant, pass, dtype, {3, 50}, fill);
    const Call blank = reference.copy();
    run(reference);
    for (unsigned skipped = 1; skipped < 1U << blank.outputs.size(); ++skipped) {
      Call call = blank.copy();
      for (size_t k = 0; k < call.outputs.size(); ++k) {
        if ((skipped >> k & 1) != 0 && call.output_arguments()[k].optional != 0)
          call.outputs[k] = {};
      }
      run(call);
      ASSERT_NONE(differences(call, reference, Sums::kCompare));
      for (size_t k = 0; k < call.inputs.size(); ++k) {
        ASSERT_EQ(*call.inputs[k].buffer, *blank.inputs[k].buffer) << "an input was written";
      }
    }
  }
}

TEST_P(SameBits, ANullCotangentIsZero) {
  for (const Pass pass : passes) {
    const Call full = filled_call(variant, pass, dtype, {3, 50}, moderate(random));
    Call none = full.copy();
    for (size_t k = 0; k < full.inputs.size(); ++k) {
      if (full.input_arguments()[k].optional == 0) continue;
      Call call = full.copy();
      call.inputs[k] = none.inputs[k] = {};
      ASSERT_NONE(errors_of(call, oracle));
    }
    ASSERT_NONE(errors_of(none, oracle));
  }
}

TEST_P(SameBits, AnEmptyCallWritesNoElement) {
  for (const Pass pass : passes) {
    for (const Shape& shape : {Shape{0}, Shape{0, 4}, Shape{4, 0}, Shape{2, 4, 0}}) {
      const Call reference = filled_call(variant, pass, dtype, shape, fill);
      ASSERT_NONE(against(laid_out(reference, any_layout(), any_layout(), random), reference));
    }
  }
}

NONLIN_TEST_SUBJECTS(SameBits, any_op);

class Lengths : public SubjectTest {};

TEST_P(Lengths, EveryTailGivesTheSameBits) {
  constexpr int64_t kLongest = 140;  // Past two rounds of the widest unrolled loop.
  const Fill fill = varied();
  for (const Pass pass : passes_of(variant)) {
    const Variant across = along(-1);
    // One element per row, or the two halves of one.
    const Call reference = filled_call(across, pass, dtype, {kLongest, 1}, fill);
    const Call blank = reference.copy();
    run(reference);
    for (int64_t length = 1; length < kLongest; ++length) {
      const int64_t start = random.below(kLongest - length);
      const auto cut = [&](Tensor& tensor) {
        if (tensor.shape.size() != 2) return;
        tensor.shape[0] = length;
        tensor.offset += start * tensor.strides[0];
      };
      Call call = blank;
      Call part = reference;
      std::ranges::for_each(call.inputs, cut);
      std::ranges::for_each(part.inputs, cut);
      std::ranges::for_each(part.outputs, cut);
      for (Tensor& output : call.outputs) {
        cut(output);
        output = Tensor::strided(output.dtype, output.shape, output.strides, 32 + length % 16);
      }
      run(call);
      ASSERT_NONE(differences(call, part, Sums::kIgnore) + stray_writes(call));
    }
  }
}

NONLIN_TEST_SUBJECTS(Lengths, is_elementwise);

class LargeOutputs : public SubjectTest {};

// From 16 MiB on, stores bypass the cache, and need an aligned address.
TEST_P(LargeOutputs, GiveTheSameBitsAsSmallOnes) {
  constexpr int64_t kLength = 2002;
  const int64_t rows = (int64_t{17} << 20) / (kLength * format(dtype).bytes);
  for (const Pass pass :
       {Pass{NONLIN_FORWARD}, Pass{NONLIN_BACKWARD}, Pass{NONLIN_BACKWARD_AND_VALUE}}) {
    const Call reference = row_call(pass, kLength, varied());
    Call call = repeated(reference, rows);
    Tensor& output = call.outputs[0];
    output = Tensor::strided(dtype, output.shape, output.strides, 67);
    run(reference);
    run(call);
    ASSERT_NONE(differences(call, reference, Sums::kIgnore));
    const auto margin = static_cast<ptrdiff_t>(67) * format(dtype).bytes;
    EXPECT_EQ(std::count(output.buffer->begin(), output.buffer->begin() + margin, kFiller), margin);
    EXPECT_EQ(std::count(output.buffer->end() - margin, output.buffer->end(), kFiller), margin);
  }
}

bool streams(const nonlin_op* op) { return is_elementwise(op) && is_first_of_family(op); }
NONLIN_TEST_SUBJECTS(LargeOutputs, streams);

}  // namespace
}  // namespace proof

// A defined op's kernels give the CPU's bits, in 16 bits too: on a GPU, and on the emulator.
#include <cmath>
#include <future>

#include "cuda/defined/formulas.h"
#include "cuda/device_backend.h"
#include "harness/layout.h"

#ifdef NONLIN_EMULATED
#include "emulator.h"
#endif

namespace proof {
namespace {

using enum Dtype;

struct Kernel {
  Pass pass;
  Dtype dtype;
};

// Every one on a GPU. The host's compiler takes seconds for each, so the emulator has these few.
std::vector<Kernel> kernels([[maybe_unused]] const Variant& variant,
                            [[maybe_unused]] std::vector<Kernel> few) {
#ifdef NONLIN_EMULATED
  return few;
#else
  std::vector<Kernel> all;
  for (const Dtype dtype : {kFloat64, kFloat32, kFloat16, kBfloat16}) {
    for (const nonlin_pass pass :
         {NONLIN_FORWARD, NONLIN_BACKWARD, NONLIN_DOUBLE_BACKWARD, NONLIN_BACKWARD_AND_VALUE}) {
      for (int order = 1; order <= variant.op->passes[pass]->max_order; ++order)
        all.push_back({{pass, order}, dtype});
    }
  }
  return all;
#endif
}

std::string unlike_the_cpu(const Call& call, Sums sums = Sums::kCompare) {
  const Call reference = cpu_result(call);
  run(call);
  return differences(call, reference, sums) + stray_writes(call);
}

class Defined : public testing::Test {
 protected:
  void check(const Variant& variant, const std::vector<Kernel>& few) {
    const Fill special = drawn_from(
        {0, -0.0, 1, -1, 0.5, -2.5, 1e-40, 6e4, -1e30, HUGE_VAL, -HUGE_VAL, std::nan("")}, random);
    for (const auto& [pass, dtype] : kernels(variant, few)) {
      SCOPED_TRACE(pass.name() + " in " + format(dtype).name);
      const Call dense = filled_call(variant, pass, dtype, {2, 3, 1400}, moderate(random));
      ASSERT_NONE(unlike_the_cpu(dense));
      const Call other = filled_call(variant.with({{"p", 1.7}}), pass, dtype, {40, 72},
                                     moderate(random), {.mixed = true});
      ASSERT_NONE(unlike_the_cpu(laid_out(other, Layout::kTransposed, Layout::kOffset, random)));
      ASSERT_NONE(
          unlike_the_cpu(filled_call(variant, pass, dtype, {9, 111}, special), Sums::kIgnore));
    }
  }

  Random random{1};
};

TEST_F(Defined, WithAWeight) {
  check(wave(), {{{}, kFloat32},
                 {{}, kFloat16},
                 {{}, kBfloat16},
                 {kBackward, kFloat32},
                 {kBackward, kFloat16},
                 {kBackward, kBfloat16},
                 {{NONLIN_BACKWARD_AND_VALUE}, kBfloat16},
                 {kDoubleBackward, kFloat64}});
}

TEST_F(Defined, WithEveryPrimitive) {
  check(every_primitive(), {{{}, kFloat64}, {{}, kFloat16}, {kDoubleBackward, kFloat32}});
}

TEST_F(Defined, WithEveryBuiltInOp) {
  check(every_built_in(), {{{}, kFloat32}, {{NONLIN_DOUBLE_BACKWARD, 2}, kFloat64}});
}

TEST_F(Defined, WithTheMostOperands) { check(widest(), {{kDoubleBackward, kFloat32}}); }

TEST_F(Defined, ASumMayHaveSeveralPartsOrBeSkipped) {
  Call call = long_backward(wave(), kFloat32, moderate(random));
  ASSERT_NONE(unlike_the_cpu(call.copy()));
  call.outputs.back() = {};
  ASSERT_NONE(unlike_the_cpu(call));
}

// Rows of each length put a thread's packets side by side, or in different channels.
TEST_F(Defined, EachElementHasTheWeightOfItsChannel) {
  for (const Pass pass : {Pass{}, kBackward}) {
    for (const int64_t length : {1, 3, 8, 24, 33, 130}) {
      for (const bool shared : {false, true}) {
        const Call call = filled_call(wave(), pass, kFloat32, {2, 150, length}, moderate(random),
                                      {.shared = shared});
        ASSERT_NONE(unlike_the_cpu(laid_out(call, Layout::kOffset, Layout::kOffset, random)));
      }
    }
  }
}

TEST_F(Defined, ACotangentMayBeAbsent) {
  for (const size_t absent : {0, 1}) {
    Call call = filled_call(wave(), kDoubleBackward, kFloat64, {2, 3, 100}, moderate(random));
    call.inputs[absent] = {};
    ASSERT_NONE(unlike_the_cpu(call));
  }
}

TEST_F(Defined, TheFirstCallMayBeCaptured) {
  const Call call = filled_call(line(3), {}, kFloat32, {5000}, moderate(random));
  const Call reference = cpu_result(call);
  const Outcome outcome = try_run_by(call, [&](nonlin_call& raw) {
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    raw.stream = stream;
    check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    const nonlin_status status = nonlin_run(&raw);
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    check_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
    EXPECT_EQ(mode, cudaStreamCaptureModeGlobal) << "the call left the thread's mode changed";
    check_cuda(cudaStreamEndCapture(stream, &graph));
    check_cuda(cudaGraphInstantiate(&instance, graph, 0));
    check_cuda(cudaGraphLaunch(instance, stream));
    check_cuda(cudaStreamSynchronize(stream));
    check_cuda(cudaGraphExecDestroy(instance));
    check_cuda(cudaGraphDestroy(graph));
    check_cuda(cudaStreamDestroy(stream));
    return status;
  });
  ASSERT_EQ(outcome.message, "");
  ASSERT_NONE(differences(call, reference, Sums::kCompare));
}

TEST_F(Defined, ThreadsParametersAndNamesShareOneKernel) {
#ifdef NONLIN_EMULATED
  const int loads = emulator::controls().loads;
#endif
  const Call call = filled_call(line(5), {}, kFloat32, {5000}, moderate(random));
  const Call reference = cpu_result(call);
  const Outcome outcome = try_run_by(call, [](nonlin_call& raw) {
    std::future<nonlin_status> threads[4];
    for (auto& thread : threads) thread = std::async(std::launch::async, nonlin_run, &raw);
    for (auto& thread : threads) EXPECT_EQ(thread.get(), NONLIN_OK);
    return NONLIN_OK;
  });
  ASSERT_EQ(outcome.message, "");
  ASSERT_NONE(differences(call, reference, Sums::kCompare));

  for (const Variant& same : {line(5).with({{"p", 7}}), line(5, "renamed")})
    ASSERT_NONE(unlike_the_cpu(filled_call(same, {}, kFloat32, {100}, moderate(random))));
#ifdef NONLIN_EMULATED
  EXPECT_EQ(emulator::controls().loads, loads + 1);
#endif
}

}  // namespace
}  // namespace proof

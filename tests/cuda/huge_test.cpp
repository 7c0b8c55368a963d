// Offsets and counts past 2^32. Only small windows of the tensors are filled and read back.
#include <algorithm>

#include "cuda/device_backend.h"
#include "harness/layout.h"

namespace proof {
namespace {

constexpr int64_t kTwoTo32 = int64_t{1} << 32;
constexpr int64_t kBytes = 2;  // Of a float16.

class Huge : public testing::Test {
 protected:
  void SetUp() override {
#ifndef NONLIN_EMULATED
    if (thinning() > 1) GTEST_SKIP() << "too slow under a sanitizer";
#endif
    memory = try_allocate(kBytes * (2 * kTwoTo32 + (1 << 20)));
    if (!memory) GTEST_SKIP() << "the device has less than 16 GiB free";
  }

  void put(const Tensor& tensor, int64_t from, int64_t to, int64_t count) const {
    check_cuda(cudaMemcpy(memory.get() + kBytes * to, tensor.buffer->data() + kBytes * from,
                          kBytes * count, cudaMemcpyHostToDevice));
  }
  void get(const Tensor& tensor, int64_t to, int64_t from, int64_t count) const {
    check_cuda(cudaMemcpy(tensor.buffer->data() + kBytes * to, memory.get() + kBytes * from,
                          kBytes * count, cudaMemcpyDeviceToHost));
  }

  // Runs the forward pass between two views of the memory that differ in their offsets alone.
  void forward(Call call, Shape shape, Shape strides, int64_t x, int64_t y) const {
    call.edit = [&](nonlin_call& /*raw*/, std::span<DLTensor> tensors) {
      for (DLTensor& tensor : tensors) {
        tensor.data = memory.get();
        tensor.byte_offset = kBytes * (&tensor == tensors.data() ? x : y);
        tensor.ndim = static_cast<int>(shape.size());
        tensor.shape = shape.data();
        tensor.strides = strides.data();
      }
    };
    run(call);
  }

  Call sample(const Shape& shape) {
    const std::vector<const nonlin_op*> ops = all_ops();
    const nonlin_op* op = *std::ranges::find(ops, NONLIN_POINTWISE, &nonlin_op::family);
    return filled_call(default_variant(op), {}, Dtype::kFloat16, shape, moderate(random));
  }

  Random random{1};
  DeviceMemory memory{nullptr, cudaFree};
};

TEST_F(Huge, AStrideMayPassTwoToThe32) {
  constexpr int64_t kFar = kTwoTo32 + 4096;
  constexpr int64_t kApart = 1024;  // From x to y.
  // Along a packet, along a tile's rows, between tiles, and backwards.
  const std::pair<Shape, Shape> views[] = {
      {{3}, {kFar}}, {{3, 21}, {kFar, 1}}, {{3, 9, 21}, {kFar, 32, 1}}, {{3, 21}, {-kFar, 1}}};
  for (const auto& [shape, strides] : views) {
    const Call call = sample(shape);
    const Call reference = reference_result(call);
    const int64_t start = strides[0] < 0 ? 2 * kFar : 0;
    const auto places = Tensor{nullptr, Dtype::kFloat16, shape, strides, start}.places();
    for (int64_t i = 0; i < std::ssize(places); ++i) put(call.inputs[0], i, places[i], 1);
    forward(call, shape, strides, start, start + kApart);
    for (int64_t i = 0; i < std::ssize(places); ++i) get(call.outputs[0], i, places[i] + kApart, 1);
    ASSERT_NONE(differences(call, reference, Sums::kCompare)) << "strides " << to_string(strides);
  }
}

TEST_F(Huge, ADenseTensorMayHaveMoreThanTwoToThe32Elements) {
  constexpr int64_t kCount = kTwoTo32 + 9001;
  constexpr int64_t kWindow = 30000;
  constexpr int64_t kY = kCount + 2;  // So y is aligned otherwise than x.
  const int64_t windows[] = {0, kTwoTo32 / 2 - kWindow / 2, kCount - kWindow};
  const Call call = sample({3, kWindow});
  const Call reference = reference_result(call);
  for (int i = 0; i < 3; ++i) put(call.inputs[0], i * kWindow, windows[i], kWindow);
  forward(call, {kCount}, {1}, 0, kY);
  for (int i = 0; i < 3; ++i) get(call.outputs[0], i * kWindow, kY + windows[i], kWindow);
  ASSERT_NONE(differences(call, reference, Sums::kCompare));
}

}  // namespace
}  // namespace proof

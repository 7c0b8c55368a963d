#include <array>
#include <type_traits>

#include "support.h"

namespace api_test {
namespace {

using nonlin::Dims;
using nonlin::View;

static_assert(std::is_convertible_v<View<float>, View<const float>>);
static_assert(!std::is_convertible_v<View<const float>, View<float>>);
static_assert(!std::is_convertible_v<const Floats&, View<float>>);
static_assert(!std::is_convertible_v<Floats, View<const float>>, "it would dangle");

constexpr std::array<float, 6> kSix{0, 1, 2, 3, 4, 5};

TEST(View, RearrangesWithoutCopying) {
  const View matrix(kSix, {2, 3});
  EXPECT_EQ(&matrix(1, 2), &kSix[5]);
  EXPECT_EQ(elements(matrix.transposed()), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(elements(matrix.sliced(-1, 1, 3)), (Floats{1, 2, 4, 5}));
  EXPECT_EQ(elements(matrix.sliced(1, 0, 3, 2)), (Floats{0, 2, 3, 5}));
  EXPECT_EQ(matrix.sliced(0, 2, 2).size(), 0);
  EXPECT_EQ(elements(matrix.reversed(0)), (Floats{3, 4, 5, 0, 1, 2}));
  EXPECT_EQ(elements(matrix.sliced(1, 0, 1).broadcast({2, 2})), (Floats{0, 0, 3, 3}));
  EXPECT_EQ(View(kSix, {1, 2, 3}).permuted({2, 0, 1}).strides(), (Dims{1, 6, 3}));
  EXPECT_EQ(elements(View(kSix.data(), {3}, {2})), (Floats{0, 2, 4}));
  EXPECT_EQ(View(&kSix[4], {})(), 4);
  EXPECT_EQ(View(kSix, std::vector{3, 2}).shape(), (Dims{3, 2}));
}

TEST(View, KeepsItsDevice) {
  const auto view = View(kSix).on(nonlin::cuda_device(1)).sliced(0, 1, 2).broadcast({2, 2});
  EXPECT_EQ(view.device().device_type, kDLCUDA);
  EXPECT_EQ(view.device().device_id, 1);
}

TEST(View, RefusesWhatLiesOutsideItsMemory) {
  const View matrix(kSix, {2, 3});
  EXPECT_TRUE(refuses("has 8 elements", [] { return View(kSix, {2, 4}); }));
  EXPECT_TRUE(refuses("negative", [] { return View(kSix, {-2, -3}); }));
  EXPECT_TRUE(refuses("2^63", [] { return View(kSix, {1LL << 40, 1LL << 40}); }));
  EXPECT_TRUE(refuses("1 strides for rank 2", [] { return View(kSix.data(), {2, 3}, {1}); }));
  EXPECT_TRUE(refuses("rank is 33", [] { return Dims(std::vector(33, 1)); }));
  EXPECT_TRUE(refuses("index 3", [&] { return matrix(0, 3); }));
  EXPECT_TRUE(refuses("dim 2", [&] { return matrix.transposed(0, 2); }));
  EXPECT_TRUE(refuses("repeated", [&] { return matrix.permuted({1, -1}); }));
  EXPECT_TRUE(refuses("slice 1:4:1", [&] { return matrix.sliced(1, 1, 4); }));
  EXPECT_TRUE(refuses("length 3 to 4", [&] { return matrix.broadcast({2, 4}); }));
}

}  // namespace
}  // namespace api_test

// A real tensor of more than 2^32 elements, through each driver and in place. It takes 9 GB.
#include <gtest/gtest.h>

#include <cstring>

#include "nonlin/nonlin.hpp"

namespace {

using nonlin::BFloat16;
using nonlin::View;

// The period is odd, so an index that wraps at 2^31 or 2^32 finds another value.
constexpr int64_t kPeriod = 4099;
constexpr int64_t kRows = (int64_t{1} << 32) / kPeriod + 1000;
constexpr int64_t kCount = kRows * kPeriod;

class Huge : public testing::Test {
 protected:
  void SetUp() override {
    for (int64_t i = 0; i < kPeriod; ++i) row[i] = BFloat16(static_cast<float>(i % 61 - 40) / 8);
    for (int64_t r = 0; r < kRows; ++r) std::copy(row.begin(), row.end(), all() + r * kPeriod);
  }

  static BFloat16* all() {
    static std::vector<BFloat16> memory(kCount);
    return memory.data();
  }

  [[nodiscard]] int64_t rows_that_differ() const {
    int64_t count = 0;
    for (int64_t r = 0; r < kRows; ++r) {
      count +=
          std::memcmp(all() + r * kPeriod, row.data(), kPeriod * sizeof(BFloat16)) != 0 ? 1 : 0;
    }
    return count;
  }

  std::vector<BFloat16> row = std::vector<BFloat16>(kPeriod);
  const View<BFloat16> vector{all(), {kCount}};
  const View<BFloat16> matrix{all(), {kRows, kPeriod}};
};

TEST_F(Huge, Pointwise) {
  nonlin::elu(vector, vector);
  nonlin::elu(row, row);
  EXPECT_EQ(rows_that_differ(), 0);
}

TEST_F(Huge, Rows) {
  nonlin::softmax(matrix, matrix);
  nonlin::softmax(row, row);
  EXPECT_EQ(rows_that_differ(), 0);
}

TEST_F(Huge, WeightsAndTheirGradient) {
  const std::vector<float> weight(kPeriod, 0.25F);
  std::vector<float> terms(kPeriod);
  std::vector<float> sums(kPeriod);
  nonlin::prelu.backward(matrix, matrix, weight, matrix, sums);
  nonlin::prelu.backward(row, row, weight, row, terms);
  EXPECT_EQ(rows_that_differ(), 0);
  for (int64_t i = 0; i < kPeriod; ++i) ASSERT_FLOAT_EQ(sums[i], terms[i] * kRows) << i;
}

}  // namespace

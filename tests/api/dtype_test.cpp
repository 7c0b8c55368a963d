#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>

#include "nonlin/dtype.hpp"

namespace {

using nonlin::BFloat16;
using nonlin::Float16;

template <class T>
float decode(int bits) {
  return static_cast<float>(std::bit_cast<T>(static_cast<uint16_t>(bits)));
}

template <class T>
void expect_nearest_even() {
  const int infinity = T(std::numeric_limits<float>::infinity()).bits;
  for (int bits = 0; bits < infinity; ++bits) {
    const float value = decode<T>(bits);
    const float gap =
        bits + 1 < infinity ? decode<T>(bits + 1) - value : value - decode<T>(bits - 1);
    const float tie = value + gap / 2;
    ASSERT_EQ(T(value).bits, bits);
    ASSERT_EQ(T(-value).bits, bits | 0x8000);
    ASSERT_EQ(decode<T>(bits | 0x8000), -value);
    ASSERT_EQ(T(std::nextafter(tie, 0.0F)).bits, bits);
    ASSERT_EQ(T(tie).bits, bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(decode<T>(infinity), INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(T(std::bit_cast<float>(0x7f800001)))));
  EXPECT_TRUE(std::isnan(static_cast<float>(T(std::bit_cast<float>(0xffffffff)))));
}

TEST(DType, Float16RoundsToNearestEven) { expect_nearest_even<Float16>(); }

TEST(DType, BFloat16RoundsToNearestEven) { expect_nearest_even<BFloat16>(); }

TEST(DType, BitsHaveTheirStandardValues) {
  EXPECT_EQ(decode<Float16>(0x0001), 0x1p-24F);
  EXPECT_EQ(decode<Float16>(0x3c00), 1);
  EXPECT_EQ(decode<Float16>(0x7bff), 65504);
  EXPECT_EQ(decode<BFloat16>(0xc020), -2.5F);
}

}  // namespace

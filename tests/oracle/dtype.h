// The four floating-point formats: their limits, rounding and bit patterns.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

namespace proof {

// Holds a true result: wider than float64 in both precision and range.
using Wide = long double;
static_assert(std::numeric_limits<Wide>::digits >= 64);

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

enum class Dtype { kFloat64, kFloat32, kFloat16, kBfloat16 };

inline constexpr std::array kDtypes = {Dtype::kFloat64, Dtype::kFloat32, Dtype::kFloat16,
                                       Dtype::kBfloat16};

struct Format {
  const char* name;
  int bytes;
  int digits;  // Of the significand, with the hidden bit.
  double min_normal;
  double max;
};

const Format& format(Dtype dtype);

inline bool is_16_bit(Dtype dtype) { return format(dtype).bytes == 2; }
inline Dtype compute_type(Dtype dtype) { return is_16_bit(dtype) ? Dtype::kFloat32 : dtype; }

// The spacing of the format at a finite `magnitude`. At a power of two, and a hair above it, it is
// the smaller spacing below: a true result may approach one more closely than Wide can tell.
Wide ulp(Wide magnitude, Dtype dtype);

// Rounds to nearest, ties to even.
uint64_t encode(double value, Dtype dtype);
double decode(uint64_t bits, Dtype dtype);
inline double round_to(double value, Dtype dtype) { return decode(encode(value, dtype), dtype); }

}  // namespace proof

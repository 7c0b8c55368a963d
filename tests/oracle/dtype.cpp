#include "oracle/dtype.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

namespace proof {
namespace {

constexpr uint64_t kSign16 = 0x8000;

// The power of two at or below a positive, normal value.
double binade(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & std::bit_cast<uint64_t>(kInf));
}

// The value of the significand's last bit, relative to its first.
double epsilon(const Format& f) { return 1 / static_cast<double>(uint64_t{1} << (f.digits - 1)); }

uint64_t infinity16(const Format& f) { return kSign16 - (uint64_t{1} << (f.digits - 1)); }

uint64_t encode16(double magnitude, const Format& f) {
  if (std::isnan(magnitude)) return kSign16 - 1;
  if (magnitude > 2 * f.max) return infinity16(f);
  const double base = binade(std::max(magnitude, f.min_normal));
  const auto steps = static_cast<uint64_t>(std::nearbyint(magnitude / (base * epsilon(f))));
  const uint64_t binades = (std::bit_cast<uint64_t>(base / f.min_normal) >> 52) - 1023;
  return std::min((binades << (f.digits - 1)) + steps, infinity16(f));
}

double decode16(uint64_t bits, const Format& f) {
  if (bits == infinity16(f)) return kInf;
  if (bits > infinity16(f)) return kNan;
  const uint64_t binades = std::max<uint64_t>(bits >> (f.digits - 1), 1) - 1;
  const auto steps = static_cast<double>(bits - (binades << (f.digits - 1)));
  return steps * epsilon(f) * f.min_normal * std::bit_cast<double>((binades + 1023) << 52);
}

}  // namespace

const Format& format(Dtype dtype) {
  static constexpr std::array<Format, 4> kFormats = {{{"float64", 8, 53, DBL_MIN, DBL_MAX},
                                                      {"float32", 4, 24, FLT_MIN, FLT_MAX},
                                                      {"float16", 2, 11, 0x1p-14, 65504},
                                                      {"bfloat16", 2, 8, FLT_MIN, 0x1.fep127}}};
  return kFormats[static_cast<size_t>(dtype)];
}

Wide ulp(Wide magnitude, Dtype dtype) {
  const Format& f = format(dtype);
  const Wide below =
      std::clamp<Wide>(magnitude - magnitude * (epsilon(f) / 512), f.min_normal, f.max);
  Wide base = binade(static_cast<double>(below));
  if (base > below) base /= 2;  // The conversion rounded up.
  return base * epsilon(f);
}

uint64_t encode(double value, Dtype dtype) {
  if (dtype == Dtype::kFloat64) return std::bit_cast<uint64_t>(value);
  if (dtype == Dtype::kFloat32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return encode16(std::abs(value), format(dtype)) | (std::signbit(value) ? kSign16 : 0);
}

double decode(uint64_t bits, Dtype dtype) {
  if (dtype == Dtype::kFloat64) return std::bit_cast<double>(bits);
  if (dtype == Dtype::kFloat32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  const double magnitude = decode16(bits & (kSign16 - 1), format(dtype));
  return (bits & kSign16) != 0 ? -magnitude : magnitude;
}

}  // namespace proof

#include "oracle/truth.h"

#include <algorithm>

namespace proof {

Truth operator+(const Truth& a, const Truth& b) {
  if (a.flat) return b;
  if (b.flat) return a;
  return {a.value + b.value, a.magnitude + b.magnitude, a.slack + b.slack, false, a.open || b.open};
}

Truth times(const Truth& factor, Wide multiplier, Dtype dtype) {
  if (factor.flat || factor.open || multiplier == 1) return factor;
  const Format& compute = format(compute_type(dtype));
  const Wide size = std::abs(factor.value);
  const bool may_be_zero = size < compute.min_normal || size < factor.magnitude;
  const bool overflows = std::isfinite(size) && size > compute.max;
  if (overflows || (std::isinf(multiplier) && may_be_zero)) return Truth::unspecified();
  const Wide gain = std::abs(multiplier);
  return {factor.value * multiplier, factor.magnitude * gain,
          (factor.slack + compute.min_normal) * gain, false, false};
}

double ulp_error(double result, const Truth& truth, Dtype dtype) {
  if (truth.open) return 0;
  if (truth.flat) return result == 0 ? 0 : kInf;
  if (std::isnan(truth.value) || std::isnan(result)) {
    return std::isnan(truth.value) && std::isnan(result) ? 0 : kInf;
  }
  if (std::isinf(truth.value)) return result == truth.value ? 0 : kInf;

  const Wide max = format(dtype).max;
  const Wide beyond = max + ulp(max, dtype);  // Where an infinity stands.
  // Only a product may round up to an infinity that the true result does not reach.
  if (std::isinf(result) && truth.slack == 0 && std::abs(truth.value) <= max) return kInf;
  const Wide distance = std::abs(std::clamp<Wide>(result, -beyond, beyond) -
                                 std::clamp(truth.value, -beyond, beyond));
  if (distance <= truth.slack) return 0;
  return static_cast<double>((distance - truth.slack) / ulp(truth.magnitude, dtype));
}

}  // namespace proof

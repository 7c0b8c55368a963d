#include "harness/samples.h"

#include <cmath>

namespace proof {
namespace {

std::vector<double> all_roots(const Oracle& oracle) {
  std::vector<double> roots;
  for (int order = 1; order <= kMaxOrder; ++order) {
    roots.insert(roots.end(), oracle.roots(order).begin(), oracle.roots(order).end());
  }
  return roots;
}

}  // namespace

std::vector<double> special_values(Dtype dtype) {
  const Format& f = format(dtype);
  const double tiny = decode(1, dtype);
  std::vector<double> values = {kNan};
  for (const double value : {0.0, tiny, f.min_normal - tiny, f.min_normal, 1.0, f.max, kInf}) {
    values.push_back(value);
    values.push_back(-value);
  }
  return values;
}

std::vector<double> edge_inputs(const Oracle& oracle) {
  constexpr int kNeighbours = 3;
  const Dtype dtype = oracle.dtype();
  std::vector<double> points = all_roots(oracle);
  points.insert(points.end(), {1, 3, 6});
  for (const auto& [name, value] : oracle.params().values) {
    points.insert(points.end(), {value, value * oracle.unit()});
  }

  std::vector<double> inputs = special_values(dtype);
  for (const double point : points) {
    const uint64_t bits = encode(std::abs(point), dtype);
    if (bits < kNeighbours) continue;
    for (uint64_t near = bits - kNeighbours; near <= bits + kNeighbours; ++near) {
      inputs.insert(inputs.end(), {decode(near, dtype), -decode(near, dtype)});
    }
  }
  return inputs;
}

std::vector<double> random_inputs(const Oracle& oracle, int64_t count, uint64_t seed) {
  const Dtype dtype = oracle.dtype();
  const Format& f = format(dtype);
  const std::vector<double> roots = all_roots(oracle);
  const double unit = oracle.unit();
  const double underflow = 10 - std::log(decode(1, dtype));  // Of x^3 exp(-x).
  const double binades = std::log2(f.max) - std::log2(decode(1, dtype));
  Random random(seed);

  const auto draw = [&](int64_t i) {
    const auto within = [&](double reach) { return unit * random.uniform(-reach, reach); };
    switch (i % 8) {
      case 0: {  // Strides through the binades, so that any count covers them evenly.
        const double share =
            (static_cast<double>(i) + random.uniform(0, 8)) / static_cast<double>(count + 8);
        return random.sign() * std::exp2(std::log2(f.max) - binades * share);
      }
      case 1:
        return random.sign() * unit * std::exp2(random.uniform(-f.digits - 4, 4));
      case 2:
        return within(underflow);
      case 3:
        return within(std::sqrt(2 * underflow));  // The Gaussian's tail.
      case 4:
        return within(12);
      case 5:
        if (roots.empty()) return within(1);
        return roots[random.below(std::ssize(roots))] + within(1.25);
      default:
        return within(4);
    }
  };
  std::vector<double> inputs(count);
  for (int64_t i = 0; i < count; ++i) inputs[i] = round_to(draw(i), dtype);
  return inputs;
}

std::vector<double> all_inputs(Dtype dtype) {
  std::vector<double> inputs(size_t{1} << 16);
  for (size_t bits = 0; bits < inputs.size(); ++bits) inputs[bits] = decode(bits, dtype);
  return inputs;
}

}  // namespace proof

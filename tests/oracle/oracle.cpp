#include "oracle/oracle.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <stdexcept>
#include <utility>

namespace proof {
namespace {

constexpr double kWindow = 0.75;
constexpr double kWindowFloor = 0.5;

Truth term(const Series& series, int order) {
  return order > series.degree ? Truth{} : Truth::of(series.derivative(order).wide());
}

// A derivative of a sum. Its magnitude is that of the sum or of its largest term.
Truth sum_of(const Terms& terms, int order) {
  Real sum;
  Truth truth;
  for (const Series& series : terms) {
    if (order > series.degree) continue;
    sum = sum + series.derivative(order);
    truth.magnitude = std::max(truth.magnitude, term(series, order).magnitude);
    truth.flat = false;
  }
  truth.value = sum.wide();
  truth.magnitude = std::max(truth.magnitude, std::abs(truth.value));
  return truth;
}

// Past the largest angle a wave only stays within its amplitude, and at infinity it has no limit.
Jet within_amplitude(double x, double frequency) {
  Jet jet;
  for (int order = 0; order <= kMaxOrder; ++order) {
    const Wide amplitude = std::pow(Wide{frequency}, order);
    jet[order] = std::isinf(x) ? Truth::of(kNan)
                               : Truth{0, order == 0 ? 0 : amplitude, amplitude, false, false};
  }
  return jet;
}

Partials with_derivatives(const Truth& value, const Truth& derivative) {
  Partials all{value, {}, {}};
  all.first.fill(derivative);
  all.second.fill(all.first);
  return all;
}

// Of each distinct value, so that a very long row of a few values is quick.
using Counts = std::map<double, int64_t>;

Counts counts_of(std::span<const double> x) {
  Counts counts;
  for (const double value : x) ++counts[value];
  return counts;
}

// log(sum(exp(sign x - top))). The greatest entry's 1 stays apart: its logarithm would lose the
// rest.
Real log_of_shifted_sum(const Counts& counts, double top, double sign) {
  Real::set_precision(128);
  Real others;
  for (const auto& [value, count] : counts) {
    const auto times = static_cast<double>(sign * value == top ? count - 1 : count);
    others = others + Real::of(mpfr_exp, Real(sign * value) - top) * times;
  }
  return Real::of(mpfr_log1p, others);
}

int binades_from_one(double x) { return x != 0 && std::isfinite(x) ? std::abs(std::ilogb(x)) : 0; }

// Equal for all NaNs.
uint64_t key(double x) { return std::bit_cast<uint64_t>(std::isnan(x) ? kNan : x); }

}  // namespace

Oracle::Oracle(const Definition& definition, Params params)
    : definition_(definition),
      params_(std::move(params)),
      unit_(definition.unit != nullptr ? std::abs(definition.unit(params_)) : 1) {
  if (definition.value != nullptr) find_roots();
}

bool Oracle::invertible() const {
  return definition_.invertible == nullptr || definition_.invertible(params_);
}

// Far from 1 a formula may cancel: x - tanh(x) loses two bits per binade.
void Oracle::set_precision(double x, int extra_bits) const {
  const int lost = 2 * (binades_from_one(x) + binades_from_one(unit_));
  Real::set_precision(format(dtype()).digits + 40 + lost + extra_bits);
}

void Oracle::find_roots() {
  constexpr int kSteps = 32;
  constexpr int kBisections = 30;
  for (const double step : {-unit_ / 4, unit_ / 4}) {
    double previous = step / 16;
    Jet before = evaluate(previous);
    for (int i = 1; i <= kSteps; ++i) {
      const double x = (i + 0.1) * step;  // Off the round numbers, where a root may lie.
      const Jet here = evaluate(x);
      for (int order = 1; order <= kMaxOrder; ++order) {
        if (!(before[order].value * here[order].value < 0)) continue;
        double inner = previous;
        double outer = x;
        for (int k = 0; k < kBisections; ++k) {
          const double middle = (inner + outer) / 2;
          (evaluate(middle)[order].value * here[order].value > 0 ? outer : inner) = middle;
        }
        roots_[order].push_back(outer);
      }
      previous = x;
      before = here;
    }
  }
}

double Oracle::floor(double x, int order) const {
  const bool near = std::ranges::any_of(
      roots_[order], [&](double root) { return std::abs(x - root) <= kWindow * unit_; });
  return near ? kWindowFloor * std::pow(unit_, 1 - order) : 0;
}

Jet Oracle::jet(const Real& x) const {
  const Series series = definition_.value(Series::variable(x), params_);
  const auto at = static_cast<double>(x.wide());
  Jet result;
  for (int order = 0; order <= kMaxOrder; ++order) {
    result[order] = term(series, order);
    result[order].magnitude = std::max<Wide>(result[order].magnitude, floor(at, order));
  }
  return result;
}

Jet Oracle::evaluate(double x) const {
  if (definition_.frequency != nullptr) {
    const double frequency = std::abs(definition_.frequency({}, params_));
    if (std::abs(x) * frequency > kLargestAngle) return within_amplitude(x, frequency);
  }
  set_precision(x);
  return jet(x);
}

const Jet& Oracle::at(double x) {
  const auto [entry, fresh] = by_input_.try_emplace(key(x));
  if (fresh) entry->second = evaluate(x);
  return entry->second;
}

const Jet& Oracle::at_output(double y) {
  if (definition_.inverse == nullptr) {
    throw std::logic_error(std::string(definition_.name) + "'s definition has no inverse");
  }
  const auto [entry, fresh] = by_output_.try_emplace(key(y));
  if (!fresh) return entry->second;
  set_precision(y, format(dtype()).digits);  // An inverse cancels where y saturates.
  const Real x = definition_.inverse(y, params_).value();
  if (std::isnan(x.wide()) && !std::isnan(y)) {
    entry->second.fill(Truth::unspecified());
  } else {
    entry->second = jet(x);
  }
  return entry->second;
}

Partials Oracle::partials(std::span<const double> at) {
  if (definition_.weighted == nullptr)
    return at.size() == 2 ? gated(at[0], at[1]) : weighted_gate(at[0], at[1], at[2]);
  if (!definition_.curved) return weighted(at);
  // These are slow, so they are remembered: enough for each pass on every 16-bit x.
  if (by_inputs_.size() > 70000) by_inputs_.clear();
  std::array<uint64_t, Partials::kMaxInputs> keys{};
  std::ranges::transform(at, keys.begin(), key);
  const auto [entry, fresh] = by_inputs_.try_emplace(keys);
  if (fresh) entry->second = weighted(at);
  return entry->second;
}

Partials Oracle::gated(double gate, double up) {
  const Jet& f = at(gate);
  set_precision(up);
  const Series g = definition_.up(Series::variable(up), params_);
  const auto part = [&](int by_gate, int by_up) {
    const Truth other = term(g, by_up);
    return other.flat ? other : times(f[by_gate], other.value, dtype());
  };
  return {
      part(0, 0), {part(1, 0), part(0, 1)}, {{{part(2, 0), part(1, 1)}, {part(1, 1), part(0, 2)}}}};
}

Partials Oracle::weighted_gate(double gate, double up, double weight) {
  const Partials plain = gated(gate, up);
  Partials all;
  all.value = times(plain.value, weight, dtype());
  all.first[2] = plain.value;
  for (size_t a = 0; a < 2; ++a) {
    all.first[a] = times(plain.first[a], weight, dtype());
    all.second[a][2] = all.second[2][a] = plain.first[a];
    for (size_t b = 0; b < 2; ++b) all.second[a][b] = times(plain.second[a][b], weight, dtype());
  }
  return all;
}

Partials Oracle::weighted(std::span<const double> at) const {
  const auto weights = at.subspan(1);
  const Truth open = Truth::unspecified();
  if (definition_.pole != nullptr && definition_.pole(weights, params_))
    return with_derivatives(open, open);
  if (definition_.frequency != nullptr &&
      std::abs(at[0] * definition_.frequency(weights, params_)) > kLargestAngle) {
    // The wave is nothing beside an infinite x, but its slopes have no limit.
    return std::isinf(at[0]) ? with_derivatives(Truth::of(at[0]), Truth::of(kNan))
                             : with_derivatives(open, open);
  }
  // A mixed derivative is a difference, and may be smaller by a factor of x and one of a weight.
  Real::set_precision(128 + binades_from_one(at[0]) +
                      (definition_.curved ? binades_from_one(at[1]) : 0));
  // The terms' series along the direction in which inputs a and b grow together.
  const auto along = [&](size_t a, size_t b) {
    std::vector<Series> in(at.begin(), at.end());
    for (const size_t k : {a, b}) in[k] = Series::variable(at[k]);
    return definition_.weighted(in[0], std::span(in).subspan(1), params_);
  };
  std::vector<Terms> by(at.size());
  for (size_t a = 0; a < at.size(); ++a) by[a] = along(a, a);

  Partials result;
  result.value = sum_of(by[0], 0);
  for (size_t a = 0; a < at.size(); ++a) {
    result.first[a] = sum_of(by[a], 1);
    result.second[a][a] = sum_of(by[a], 2);
    for (size_t b = 0; b < a; ++b) {
      // Along the diagonal, the second derivative is f_aa + 2 f_ab + f_bb.
      const Terms both = along(a, b);
      Terms mixed;
      for (size_t k = 0; k < both.size(); ++k) {
        if (definition_.curved && (by[a][k].degree == 0 || by[b][k].degree == 0)) continue;
        const Real twice = both[k].derivative(2) - by[a][k].derivative(2) - by[b][k].derivative(2);
        if (definition_.curved || twice.wide() != 0) mixed.emplace_back(twice / 2);
      }
      result.second[a][b] = result.second[b][a] = sum_of(mixed, 0);
    }
  }
  // Either the limit or the IEEE product.
  if (std::isinf(at[0]) && std::ranges::count(weights, 0) > 0) result.value = Truth::unspecified();
  const auto any_weight = [&](auto holds) { return std::ranges::any_of(weights, holds); };
  if (by[0].size() == 1) return result;
  // An infinite weight may make infinite terms of both signs, and IEEE's sum of those is NaN.
  if (any_weight([](double w) { return std::isinf(w); }))
    result.value = result.first[0] = Truth::unspecified();
  // Nor can a mixed derivative be had as a difference there, unless f_aa is 0.
  for (size_t a = 1; a < at.size() && any_weight([](double w) { return !std::isfinite(w); }); ++a)
    result.second[a][0] = result.second[0][a] = Truth::unspecified();
  return result;
}

Truth Oracle::log_sum_exp(std::span<const double> x) const {
  if (std::ranges::any_of(x, [](double value) { return std::isnan(value); }))
    return Truth::of(kNan);
  const double top = x.empty() ? -kInf : std::ranges::max(x);
  if (std::isinf(top)) return Truth::of(top);
  const Real log_sum = log_of_shifted_sum(counts_of(x), top, 1);
  return sum_of({Series(top), Series(log_sum)}, 0);
}

std::vector<Truth> Oracle::row(std::span<const double> x) const {
  const RowForm form = definition_.row;
  double top = -kInf;
  bool poisoned = false;
  for (const double value : x) {
    poisoned = poisoned || !(form.sign * value < kInf);
    top = std::max(top, form.sign * value);
  }
  if (poisoned || top == -kInf) {
    const bool zero = !poisoned && params_.values.contains("masked") && params_.raw("masked") != 0;
    std::vector<Truth> row(x.size(), Truth::of(!zero ? kNan : form.logarithm ? -kInf : 0));
    return row;
  }

  const Counts counts = counts_of(x);
  const Real log_sum = log_of_shifted_sum(counts, top, form.sign);
  std::map<double, Truth> results;
  for (const auto& [value, count] : counts) {
    const Real log_y = Real(form.sign * value) - top - log_sum;
    results[value] = Truth::of((form.logarithm ? log_y : Real::of(mpfr_exp, log_y)).wide());
  }
  std::vector<Truth> row;
  row.reserve(x.size());
  for (const double value : x) row.push_back(results[value]);
  return row;
}

}  // namespace proof

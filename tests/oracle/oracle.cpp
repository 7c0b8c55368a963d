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

Partials Oracle::partials(double a, double b) {
  return definition_.weighted != nullptr ? weighted(a, b) : gated(a, b);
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

Partials Oracle::weighted(double x, double weight) const {
  Real::set_precision(128 + binades_from_one(x));
  const Surface f = definition_.weighted;
  const Series by_x = f(Series::variable(x), weight, params_);
  const Series by_weight = f(x, Series::variable(weight), params_);
  // Along the diagonal, the second derivative is f_xx + 2 f_xw + f_ww.
  const Series by_both = f(Series::variable(x), Series::variable(weight), params_);
  const Wide twice = (by_both.derivative(2) - by_x.derivative(2) - by_weight.derivative(2)).wide();
  const Truth mixed = twice == 0 ? Truth{} : Truth::of(twice / 2);
  Partials result = {term(by_x, 0),
                     {term(by_x, 1), term(by_weight, 1)},
                     {{{term(by_x, 2), mixed}, {mixed, term(by_weight, 2)}}}};
  // Either the limit or the IEEE product.
  if (std::isinf(x) && weight == 0) result.value = Truth::unspecified();
  return result;
}

std::vector<Truth> Oracle::row(std::span<const double> x) const {
  const RowForm form = definition_.row;
  double top = -kInf;
  size_t winner = 0;
  bool poisoned = false;
  for (size_t i = 0; i < x.size(); ++i) {
    poisoned = poisoned || !(form.sign * x[i] < kInf);
    if (form.sign * x[i] > top) {
      top = form.sign * x[i];
      winner = i;
    }
  }
  if (poisoned || top == -kInf) {
    const bool zero = !poisoned && params_.values.contains("masked") && params_.raw("masked") != 0;
    std::vector<Truth> row(x.size(), Truth::of(!zero ? kNan : form.logarithm ? -kInf : 0));
    return row;
  }

  Real::set_precision(128);
  // Once per distinct value, so that a very long row of a few values is quick.
  std::map<double, int64_t> counts;
  for (const double value : x) ++counts[value];
  --counts[x[winner]];  // Apart from the winner's 1, whose logarithm would lose the others.
  const auto shifted = [&](double value) { return Real(form.sign * value) - top; };
  Real others;
  for (const auto& [value, count] : counts) {
    others = others + Real::of(mpfr_exp, shifted(value)) * static_cast<double>(count);
  }
  const Real log_sum = Real::of(mpfr_log1p, others);
  std::map<double, Truth> results;
  for (const auto& [value, count] : counts) {
    const Real log_y = shifted(value) - log_sum;
    results[value] = Truth::of((form.logarithm ? log_y : Real::of(mpfr_exp, log_y)).wide());
  }
  std::vector<Truth> row;
  row.reserve(x.size());
  for (const double value : x) row.push_back(results[value]);
  return row;
}

}  // namespace proof

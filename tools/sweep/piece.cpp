#include "sweep/piece.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

// ThreadSanitizer cannot run the resolver that picks a clone.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define SWEEP_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define SWEEP_VECTORISED
#endif

namespace proof {
namespace {

using Polynomial = Piece::Polynomial;
constexpr int kTerms = Piece::kTerms;
constexpr double kOverflow = 0x1p128;

template <int kUsed>
[[gnu::always_inline]] inline double evaluate(const Polynomial& p, double x) {
  const double t = (x - p.centre) * p.gain;
  double sum = p.terms[kUsed - 1];
  for (int k = kUsed - 2; k >= 0; --k) sum = sum * t + p.terms[k];
  return sum;
}

// As proof::ulp, in a form that vectorises.
[[gnu::always_inline]] inline double unit(const Polynomial& p, double value) {
  const double magnitude = std::abs(value) * (1 - 0x1p-32);
  const auto bits = std::bit_cast<uint64_t>(magnitude > p.floor ? magnitude : p.floor);
  return std::bit_cast<double>(bits & std::bit_cast<uint64_t>(kInf)) * 0x1p-23;
}

template <int kUsed>
[[gnu::always_inline]] inline bool passes(const Polynomial& p, double limit, float x,
                                          float result) {
  const double value = evaluate<kUsed>(p, x);
  const bool close = std::abs(result - value) <= limit * unit(p, value);
  const bool both_overflow = (std::abs(value) >= kOverflow) & (result * value == kInf);
  return close | both_overflow;
}

template <int kUsed>
SWEEP_VECTORISED bool all_pass(Polynomial p, double limit, const float* x, const float* results,
                               int64_t count) {
  int64_t passed = 0;
  for (int64_t i = 0; i < count; ++i) passed += passes<kUsed>(p, limit, x[i], results[i]) ? 1 : 0;
  return passed == count;
}

// The monomial coefficients of the polynomial through (t[i], y[i]), by divided differences.
std::array<double, kTerms> interpolate(const std::array<Wide, kTerms>& t,
                                       std::array<Wide, kTerms> y) {
  for (int level = 1; level < kTerms; ++level) {
    for (int i = kTerms - 1; i >= level; --i) y[i] = (y[i] - y[i - 1]) / (t[i] - t[i - level]);
  }
  for (int level = kTerms - 2; level >= 0; --level) {
    for (int i = level; i < kTerms - 1; ++i) y[i] -= t[level] * y[i + 1];
  }
  std::array<double, kTerms> terms{};
  std::ranges::transform(y, terms.begin(), [](Wide term) { return static_cast<double>(term); });
  return terms;
}

// Far beyond float32 one number is as good as another, and fits a polynomial.
Wide saturate(Wide value) { return std::clamp<Wide>(value, -2 * kOverflow, 2 * kOverflow); }

}  // namespace

std::optional<Piece> Piece::fit(const Oracle& oracle, int order, double first, double last) {
  const double floor = oracle.floor(first, order);
  if (floor != oracle.floor(last, order)) return std::nullopt;
  Piece piece;
  Polynomial& p = piece.polynomial_;
  p.centre = (first + last) / 2;
  p.gain = 2 / (last - first);
  p.floor = std::max<double>(floor * (1 - 0x1p-32), FLT_MIN);

  // Chebyshev's nodes are at the odd steps; at the even ones, the ends among them, the error peaks.
  const auto at_step = [&](int step) {
    if (step == 0) return last;
    if (step == 2 * kTerms) return first;
    return p.centre + std::cos(std::numbers::pi * step / (2 * kTerms)) / p.gain;
  };
  std::array<Wide, kTerms> t{};
  std::array<Wide, kTerms> y{};
  for (int i = 0; i < kTerms; ++i) {
    const double x = at_step(2 * i + 1);
    t[i] = (x - p.centre) * p.gain;
    y[i] = saturate(oracle.evaluate(x)[order].value);
  }
  p.terms = interpolate(t, y);
  for (int step = 0; step <= 2 * kTerms; step += 2) {
    const double x = at_step(step);
    if (!piece.agrees(x, oracle.evaluate(x)[order]) || oracle.floor(x, order) != floor) {
      return std::nullopt;
    }
  }

  const double least = std::max(0.0, std::abs(p.terms[0]) - std::abs(p.terms[1]));
  piece.linear_ = std::all_of(p.terms.begin() + 2, p.terms.end(),
                              [&](double term) { return std::abs(term) <= 1e-6 * unit(p, least); });
  return piece;
}

bool Piece::agrees(double x, const Truth& truth) const {
  const double value = evaluate<kTerms>(polynomial_, x);
  return std::abs(value - saturate(truth.value)) <= kTolerance * unit(polynomial_, value);
}

int64_t Piece::worst_above(double limit, const float* x, const float* results,
                           int64_t count) const {
  const Polynomial& p = polynomial_;
  if (linear_ ? all_pass<2>(p, limit, x, results, count)
              : all_pass<kTerms>(p, limit, x, results, count)) {
    return -1;
  }
  int64_t worst = -1;
  for (int64_t i = 0; i < count; ++i) {
    if (passes<kTerms>(p, limit, x[i], results[i])) continue;
    const double value = evaluate<kTerms>(p, x[i]);
    limit = std::abs(results[i] - value) / unit(p, value);
    worst = i;
    if (!std::isfinite(limit)) break;
  }
  return worst;
}

}  // namespace proof

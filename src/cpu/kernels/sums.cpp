// Finishes the running totals of a weight's gradient.
#include "cpu/kernels/support.h"
#include "cpu/kernels/totals.h"
#include "lanes/scalar_unit.h"

namespace nonlin::NONLIN_ISA {

namespace {

// The same count of independent sums on every instruction set, and so the same bits.
constexpr int kChains = 8;
using Chains = Lanes<Unit<double>, kChains / Unit<double>::kLanes>;

template <bool kCompensated>
void add_each(const double* terms, int64_t count, double* high, double* low) {
  int64_t i = 0;
  for (; i + kChains <= count; i += kChains)
    add_wide_terms<kCompensated>(Chains::load(terms + i), high + i, low + i);
  for (; i < count; ++i) add_wide_terms<kCompensated>(Scalar<double>(terms[i]), high + i, low + i);
}

template <bool kCompensated>
Sum sum(const double* highs, const double* lows, int64_t count) {
  Sum total = {};
  const auto add = [&](double high, const double& low) NL_LAMBDA {
    if constexpr (kCompensated) {
      total.add(Sum{high, low});
    } else {
      total.high += high;
    }
  };
  const int64_t whole = count - count % kChains;
  for (int64_t i = whole; i < count; ++i) add(highs[i], lows[i]);
  if (whole == 0) return total;

  Chains high = 0;
  Chains low = 0;
  for (int64_t i = 0; i < whole; i += kChains) {
    if constexpr (kCompensated) {
      low = low + Chains::load(lows + i);
      add_compensated(Chains::load(highs + i), high, low);
    } else {
      high = high + Chains::load(highs + i);
    }
  }
  double chains[2][kChains];
  high.store(chains[0]);
  low.store(chains[1]);
  for (int j = 0; j < kChains; ++j) add(chains[0][j], chains[1][j]);
  return total;
}

}  // namespace

Sum sum_totals(bool compensated, const double* high, const double* low, int64_t count) {
  return (compensated ? sum<true> : sum<false>)(high, low, count);
}

void add_each_term(bool compensated, const double* terms, int64_t count, double* high,
                   double* low) {
  (compensated ? add_each<true> : add_each<false>)(terms, count, high, low);
}

}  // namespace nonlin::NONLIN_ISA

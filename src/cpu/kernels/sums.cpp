// Adds up a weight gradient's terms: float32 ones in float64, and float64 ones with compensation.
#include "cpu/kernels/support.h"
#include "cpu/kernels/unit.h"
#include "lanes/scalar_unit.h"

namespace nonlin::NONLIN_ISA {

namespace {

// The same count of independent sums on every instruction set, and so the same bits.
constexpr int kChains = 16;
using Chains = Lanes<Unit<double>, kChains / Unit<double>::kLanes>;

template <class V, class T>
NL_FN void add(const T* terms, V& high, V& low) {
  if constexpr (Format<T>::kSingle) {
    high = high + V::load(terms);
  } else {
    add_compensated(V::load(terms), high, low);
  }
}

template <class V, class T>
NL_FN void add_in_memory(const T* terms, double* highs, double* lows) {
  V high = V::load(highs);
  V low = V::load(lows);
  add(terms, high, low);
  high.store(highs);
  if constexpr (!Format<T>::kSingle) low.store(lows);
}

template <class T>
void add_each(const T* terms, int64_t count, double* high, double* low) {
  int64_t i = 0;
  for (; i + kChains <= count; i += kChains) add_in_memory<Chains>(terms + i, high + i, low + i);
  for (; i < count; ++i) add_in_memory<Scalar<double>>(terms + i, high + i, low + i);
}

template <class T>
Sum sum(const T* terms, int64_t count) {
  Sum total = {};
  const int64_t whole = count - count % kChains;
  for (int64_t i = whole; i < count; ++i)
    add_in_memory<Scalar<double>>(terms + i, &total.high, &total.low);
  if (whole == 0) return total;

  Chains high = 0;
  Chains low = 0;
  for (int64_t i = 0; i < whole; i += kChains) add(terms + i, high, low);
  double highs[kChains];
  high.store(highs);
  if constexpr (Format<T>::kSingle) {
    for (int j = 0; j < 4; ++j)
      total.high += (highs[j] + highs[j + 4]) + (highs[j + 8] + highs[j + 12]);
  } else {
    double lows[kChains];
    low.store(lows);
    for (int j = 0; j < kChains; ++j) total.add(Sum{highs[j], lows[j]});
  }
  return total;
}

}  // namespace

Sum sum_terms(DType dtype, const char* terms, int64_t count) {
  return dtype == DType::kFloat64 ? sum(reinterpret_cast<const double*>(terms), count)
                                  : sum(reinterpret_cast<const float*>(terms), count);
}

void add_each_term(DType dtype, const char* terms, int64_t count, double* high, double* low) {
  if (dtype == DType::kFloat64) {
    add_each(reinterpret_cast<const double*>(terms), count, high, low);
  } else {
    add_each(reinterpret_cast<const float*>(terms), count, high, low);
  }
}

}  // namespace nonlin::NONLIN_ISA

// Adds up a weight gradient's terms: float32 ones in float64, and float64 ones with compensation.
// The loops have a fixed count of independent chains, which the compiler vectorises as it can.
#include "cpu/kernels/support.h"

namespace nonlin::NONLIN_ISA {

namespace {

constexpr int kChains = 16;

template <class T>
NL_FN void add_each(const T* __restrict terms, int64_t count, double* __restrict high,
                    double* __restrict low) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (Format<T>::kSingle) {
      high[i] += terms[i];
    } else {
      Sum::add(terms[i], high[i], low[i]);
    }
  }
}

template <class T>
Sum sum(const T* terms, int64_t count) {
  double high[kChains] = {};
  double low[kChains] = {};
  int64_t i = 0;
  for (; i + kChains <= count; i += kChains) add_each(terms + i, kChains, high, low);
  Sum total = {};
  for (; i < count; ++i) add_each(terms + i, 1, &total.high, &total.low);
  if (count < kChains) return total;
  if constexpr (Format<T>::kSingle) {
    for (int j = 0; j < 4; ++j)
      total.high += (high[j] + high[j + 4]) + (high[j + 8] + high[j + 12]);
  } else {
    for (int j = 0; j < kChains; ++j) total.add(Sum{high[j], low[j]});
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

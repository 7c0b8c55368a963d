#pragma once

#include "core/dtype.h"
#include "math/two_sum.h"

namespace nonlin {

// A float64 sum that carries its rounding errors along, so that its error does not grow with the
// count of terms. Start from Sum{}.
struct Sum {
  double high;
  double low;

  NL_FN void add(double term) { add_compensated(term, high, low); }

  // float64 alone is wide enough for float32 terms.
  NL_FN void add_term(float term) { high += term; }
  NL_FN void add_term(double term) { add(term); }

  NL_FN void add(Sum other) {
    low += other.low;  // First, so that a.add(b) and b.add(a) give the same bits.
    add(other.high);
  }

  // After an infinity, low is NaN and means nothing.
  [[nodiscard]] NL_FN double value() const { return high - high == 0 ? high + low : high; }
};

// The same for float32 terms alone, in half the space.
struct PlainSum {
  double total;

  NL_FN void add_term(float term) { total += term; }
  NL_FN void add(PlainSum other) { total += other.total; }
  [[nodiscard]] NL_FN double value() const { return total; }
};

template <class Term>
using SumOf = std::conditional_t<std::is_same_v<Term, float>, PlainSum, Sum>;

// How a finished sum becomes an element of a weight's gradient.
struct SumWriter {
  double scale;
  bool accumulate;
  DType dtype;

  NL_FN void write(Sum sum, char* to) const {
    const double scaled = scale * sum.value();
    write_element(accumulate ? scaled + read_element(to, dtype) : scaled, to, dtype);
  }
};

}  // namespace nonlin

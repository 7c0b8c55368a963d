// Sums that keep their rounding error, on lanes or plain numbers.
#pragma once

#include "lanes/inline.h"

namespace nonlin {

// What rounding took from sum = a + b, exactly (Knuth).
template <class V>
NL_FN V sum_error(V a, V b, V sum) {
  const V b_kept = sum - a;
  return (a - (sum - b_kept)) + (b - b_kept);
}

template <class V>
NL_FN void add_compensated(V term, V& high, V& low) {
  const V total = high + term;
  low = low + sum_error(high, term, total);
  high = total;
}

}  // namespace nonlin

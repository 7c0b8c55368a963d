// Logarithms of one plus something.
#pragma once

#include "math/exp.h"

namespace nonlin {

// e / log(1 + e), for 0 <= e <= 1, within 1 ULP. Dividing by it keeps a tiny e's digits.
template <class V>
NL_FN V log1p_divisor(V e) {
  return fma(e, fnma(e, log1p_fit(e), 0.5), 1);
}

// log(1 + z), for 0 <= z < 2^100, within 2.5 ULP.
template <class V>
NL_FN V log1p(V z) {
  constexpr Lift<ElementOf<V>> kPlain = Lift<ElementOf<V>>::none();
  const V k = floor_log2(1 + z);
  const V scale = mantissa_as_exponent(kPlain.shifter - k);
  const V fraction = fma(z, scale, scale - 1);
  return fma(k, kLn2, fraction / log1p_divisor(fraction));
}

}  // namespace nonlin

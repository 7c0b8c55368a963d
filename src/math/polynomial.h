// Horner's rule. Coefficients are arguments, lowest power first, since device code cannot index a
// host's constant array.
#pragma once

#include "lanes/lanes.h"

namespace nonlin {

template <class V, class First, class... Rest>
NL_FN V polynomial(V x, First first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return fma(polynomial(x, rest...), x, first);
  }
}

// The same with a further, leading coefficient of 1.
template <class V, class First, class... Rest>
NL_FN V monic_polynomial(V x, First first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return x + first;
  } else {
    return fma(monic_polynomial(x, rest...), x, first);
  }
}

}  // namespace nonlin

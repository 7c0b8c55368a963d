// What the text of a defined op's kernel is written in: see cuda_text.h. Only NVRTC and the
// emulator compile it.
#pragma once

#include "core/passes/pointwise.h"
#include "cuda/kernels/sum_body.h"
#include "math/primitives.h"
#include "schema/about.h"

// For a long formula, of which a copy for each element would take too long to compile.
#ifdef __CUDACC__
#define NL_OUT_OF_LINE __device__ __noinline__
#else
#define NL_OUT_OF_LINE
#endif

namespace nonlin::defined {

// Never the fast-math unit: a formula may magnify its errors without bound.
template <int kSize>
using DeviceLanes = cuda::LanesOfSize<kSize, true>;

template <class T>
NL_FN constexpr T from_bits(typename Format<T>::Bits bits) {
  return bit_cast<T>(bits);
}

template <int kChoice, class First, class... Others>
NL_FN auto chosen(OneOf<First, Others...> /*formulas*/) {
  if constexpr (kChoice == 0) {
    return OneOf<First>{};
  } else {
    return chosen<kChoice - 1>(OneOf<Others...>{});
  }
}

template <class Formula, class T>
NL_FN Formula formula_from(OneOf<Formula> /*type*/, const T* params) {
  return make_formula<Formula>(params);
}

// A built-in op's formula.
template <template <class> class Op, int kChoice, class T, class... Numbers>
NL_FN auto built_in(Numbers... numbers) {
  const T params[kMaxParams] = {numbers...};
  return formula_from(chosen<kChoice>(typename FormulasOf<Op<T>>::Type{}), params);
}

// Its value, or a derivative.
template <int kOrder, class Formula, class V>
NL_FN V evaluate(const Formula& f, V x) {
  if constexpr (kOrder == 0) {
    return f.value(x);
  } else {
    return chain(V(1), f.template derivative<kOrder>(x));
  }
}

// A Formula has kTensors, its lanes V, and results(inputs...).
template <class Formula, nonlin_pass kPass, bool kSteady>
struct DevicePass : PassOf<Formula, kPass> {
  static constexpr bool kSteadyWeights = kSteady;
  Formula f;

  template <class... Inputs>
  NL_DEVICE auto operator()(Inputs... inputs) const {
    return f.results(typename Formula::V(inputs.part[0])...);
  }
};

}  // namespace nonlin::defined

// The one loop of every elementwise kernel: load, apply a pass, store.
#pragma once

#include <utility>

#include "cpu/kernel.h"
#include "cpu/kernels/paired.h"

namespace nonlin::NONLIN_ISA {

template <class Pass, class Storage, int kOperand>
using OperandType =
    std::conditional_t<(Pass::kWeights >> kOperand & 1) != 0, Compute<Storage>,
                       std::conditional_t<std::is_same_v<Storage, BFloat16> && Pass::kWeights == 0,
                                          FastBFloat16, Storage>>;

// Operand kIndexed is not loaded: the pass gets its address, to index a table with.
template <class V, class Element, bool kIndexes>
NL_FN auto load_operand(const char* from) {
  if constexpr (kIndexes) {
    return reinterpret_cast<const Element*>(from);
  } else {
    return load_lanes<V>(reinterpret_cast<const Element*>(from));
  }
}

template <class Element, class V>
NL_FN void store_operand(V lanes, char* to, bool stream) {
  if (__builtin_expect(static_cast<long>(stream), 0) != 0) {
    store_lanes<true>(lanes, reinterpret_cast<Element*>(to));
  } else {
    store_lanes<false>(lanes, reinterpret_cast<Element*>(to));
  }
}

// A step loads all its inputs before it stores, so an output may be an input.
template <class V, class Storage, int kIndexed, class Pass, int... kIn, int... kOut>
NL_FN void strip_loop(const Pass pass, const cpu::Strip& strip,
                      std::integer_sequence<int, kIn...> /*in*/,
                      std::integer_sequence<int, kOut...> /*out*/) {
  constexpr int kFirst = Pass::kInputs;
  const char* in[] = {strip.data[kIn]...};
  char* out[] = {strip.data[kFirst + kOut]...};
  const ptrdiff_t advance[] = {strip.advance[kIn]..., strip.advance[kFirst + kOut]...};
  const unsigned streamed = strip.streamed;
  for (int64_t left = strip.steps; left > 0; --left) {
    const auto results =
        pass(load_operand<V, OperandType<Pass, Storage, kIn>, kIn == kIndexed>(in[kIn])...);
    (store_operand<OperandType<Pass, Storage, kFirst + kOut>>(
         results.lanes[kOut], out[kOut], (streamed >> (kFirst + kOut) & 1) != 0),
     ...);
    ((in[kIn] += advance[kIn]), ...);
    ((out[kOut] += advance[kFirst + kOut]), ...);
  }
}

template <class V, class Storage, int kIndexed = -1, class Pass>
NL_FN void run_strip(const Pass& pass, const cpu::Strip& strip) {
  static_assert(cpu::kMaxStep % V::kCount == 0);
  strip_loop<V, Storage, kIndexed>(pass, strip, std::make_integer_sequence<int, Pass::kInputs>{},
                                   std::make_integer_sequence<int, Pass::kOutputs>{});
}

}  // namespace nonlin::NONLIN_ISA

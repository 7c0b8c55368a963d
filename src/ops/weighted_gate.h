// Makes a weighted op of a gated one: its result times a weight per index of `dim`.
#pragma once

#include <utility>

#include "math/gated.h"
#include "ops/op.h"

namespace nonlin::ops {

template <class Gated, class Gates = typename FormulasOf<Gated>::Type,
          class Own = std::make_index_sequence<Gated::kAbout.params.size()>>
struct WeightedGate;

template <class Gated, class... Gates, size_t... kOwn>
struct WeightedGate<Gated, OneOf<Gates...>, std::index_sequence<kOwn...>> {
  static constexpr Param kParams[1 + sizeof...(kOwn)] = {
      dimension(0, "The dimension of the weights: the tokens'."), Gated::kAbout.params[kOwn]...};

  using Formulas = OneOf<gated::TimesWeight<Gates>...>;

  static constexpr About about(const char* name, const char* doc, const char* formula) {
    static_assert(Gated::kAbout.objection == nullptr, "it would take `dim` for its own parameter");
    return {.name = name,
            .doc = doc,
            .formula = formula,
            .kinks = Gated::kAbout.kinks,
            .family = NONLIN_WEIGHTED,
            .tensors = kGateUpAndWeight,
            .params = kParams,
            .costly = Gated::kAbout.costly};
  }
};

}  // namespace nonlin::ops
